#include "infer/document_ids.h"

#include <vector>

#include "io/file/file_names.h"
#include "tokenizer/batch_reader.h"
#include "tokenizer/encoder.h"

namespace dew {
namespace {

/// Small, so that the reader's progress bar keeps pace with the model.
constexpr size_t kBlockBytes = 1 << 12;

}  // namespace

void read_document_parts(const Tokenizer& tokenizer, DocumentReader& documents,
                         FunctionRef<void(std::string_view, bool)> visit, SpecialText special_text) {
  const bool allow_special = special_text == SpecialText::allowed;
  SpelledSpecials spelled(tokenizer, special_text, describe_paths(documents.paths()));
  // Not encode_corpus(): its sink runs inside a parallel loop, where the model would get one thread.
  BatchReader reader(documents, BatchReader::Options::to_encode(tokenizer, allow_special, kBlockBytes));
  for (TextBatch batch; reader.read(batch);) {
    for (const std::vector<TextPart>& block : batch.blocks) {
      for (const TextPart& part : block) {
        spelled.add(part.text, part.ends_document);
        visit(part.text, part.ends_document);
      }
    }
  }
  spelled.finish();
}

void read_document_ids(const Tokenizer& tokenizer, DocumentReader& documents,
                       FunctionRef<void(std::span<const TokenId>, bool)> visit, SpecialText special_text) {
  Encoder encoder(tokenizer);
  std::vector<TokenId> ids;
  Preceding preceding;
  const auto encode = [&](std::string_view text, bool ends_document) {
    ids.clear();
    encoder.encode(text, special_text == SpecialText::allowed, ids, preceding);
    preceding = ends_document ? Preceding::nothing() : Preceding::text();
    visit(ids, ends_document);
  };
  read_document_parts(tokenizer, documents, encode, special_text);
}

const std::string& DocumentSources::path_of(int64_t document) {
  const std::vector<Source>& finished = documents_.sources();
  while (source_ < finished.size() && document >= first_document_ + finished[source_].documents) {
    first_document_ += finished[source_++].documents;
  }
  return documents_.paths()[source_];
}

}  // namespace dew
