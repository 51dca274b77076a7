#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "io/documents/documents.h"
#include "tokenizer/preceding.h"
#include "tokenizer/pretokenize/pattern.h"
#include "tokenizer/special_matcher.h"

namespace dew {

class Tokenizer;

/// Part of one document that can be pre-tokenized on its own.
struct TextPart {
  std::string_view text;
  bool ends_document;
  Preceding preceding;  // text, unless the part starts a document
};

/// Enough of a corpus to keep every thread busy.
struct TextBatch {
  std::string text;
  std::vector<std::vector<TextPart>> blocks;  // each is one thread's task; the parts point into `text`
};

/// Regroups documents into blocks of even size: it gathers small ones, and divides large ones at safe split
/// points (see pattern.h).
class BatchReader {
 public:
  struct Options {
    Pattern pattern = Pattern::gpt2;
    const Splitter* splitter = nullptr;        // if set, it finds the split points instead of `pattern`
    Normalizer normalizer;                     // what the parts will go through before pre-tokenization
    const SpecialMatcher* specials = nullptr;  // names that must stay whole
    size_t block_bytes = 1 << 18;

    /// For parts that `tokenizer`, which must outlive the reader, is to encode.
    static Options to_encode(const Tokenizer& tokenizer, bool allow_special, size_t block_bytes);
  };

  BatchReader(DocumentReader& documents, Options options)
      : documents_(documents), options_(std::move(options)) {}

  /// Replaces `batch`, which may be left with no block, and returns false once nothing is left.
  bool read(TextBatch& batch);

 private:
  size_t next_safe_split(std::string_view text, size_t from) const;
  size_t find_block_end(std::string_view text) const;
  std::string_view add_leading_parts(std::string_view text, TextBatch& batch);
  void add(std::string_view text, bool ends_document, TextBatch& batch);

  DocumentReader& documents_;
  Options options_;
  DocumentChunk chunk_;
  std::string carried_;  // of an unfinished document, after its last split point
  size_t block_fill_ = 0;
  Preceding preceding_;  // the next part
};

}  // namespace dew
