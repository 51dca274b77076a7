#include "tokenizer/batch_reader.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "base/units.h"
#include "tokenizer/bpe/merger.h"
#include "tokenizer/pretokenize/splitter.h"
#include "tokenizer/tokenizer.h"

namespace dew {
namespace {

constexpr size_t kBlocksPerThread = 8;
constexpr size_t kMaxBlocksPerBatch = 256;
constexpr size_t kNone = std::string_view::npos;

}  // namespace

BatchReader::Options BatchReader::Options::to_encode(const Tokenizer& tokenizer, bool allow_special,
                                                     size_t block_bytes) {
  return {.pattern = tokenizer.vocabulary().pattern,
          .splitter = tokenizer.vocabulary().splitter.get(),
          .normalizer = tokenizer.vocabulary().normalizer,
          .specials = &tokenizer.special_matcher(allow_special),
          .block_bytes = block_bytes};
}

bool BatchReader::read(TextBatch& batch) {
  batch.blocks.clear();
  const size_t blocks = std::min(kBlocksPerThread * thread_count(), kMaxBlocksPerBatch);
  // Text with no split point is searched again after each read, so the reads double to keep that linear.
  if (!documents_.read(chunk_, std::max(blocks * options_.block_bytes, carried_.size()))) return false;
  if (carried_.empty()) {
    batch.text.swap(chunk_.text);
  } else {
    batch.text.assign(carried_).append(chunk_.text);
  }

  const std::string_view text = batch.text;
  size_t begin = 0;
  for (const size_t chunk_end : chunk_.ends) {
    const size_t end = carried_.size() + chunk_end;
    add(add_leading_parts(text.substr(begin, end - begin), batch), /*ends_document=*/true, batch);
    begin = end;
  }
  carried_ = add_leading_parts(text.substr(begin), batch);
  if (std::ssize(carried_) > kMaxUnbrokenBytes) {
    throw DataError("{}: more than the limit of {} in a row holds no break between words; is it text?",
                    documents_.current_path(), format_bytes(kMaxUnbrokenBytes));
  }
  return true;
}

/// Adds the full blocks that `text` starts with, and returns the rest.
std::string_view BatchReader::add_leading_parts(std::string_view text, TextBatch& batch) {
  while (text.size() > options_.block_bytes) {
    const size_t cut = find_block_end(text);
    if (cut == kNone) break;
    add(text.substr(0, cut), /*ends_document=*/false, batch);
    text.remove_prefix(cut);
  }
  return text;
}

size_t BatchReader::next_safe_split(std::string_view text, size_t from) const {
  size_t point = from;
  do {
    point = options_.splitter != nullptr ? options_.splitter->find_safe_split(text, point)
                                         : find_safe_split(options_.pattern, text, point);
  } while (point != kNone && !options_.normalizer.keeps_neighbours(text, point));
  return point;
}

size_t BatchReader::find_block_end(std::string_view text) const {
  const SpecialMatcher* specials = options_.specials;
  size_t point = next_safe_split(text, options_.block_bytes);
  if (specials == nullptr) return point;
  const bool strips = options_.splitter != nullptr && options_.splitter->stripping().any();
  // Nearer the end, a name could be completed by text that is yet to be read.
  while (point != kNone && point + specials->longest_name() <= text.size()) {
    // A part does not start right after a name either, where it might need a prefix space.
    const std::optional<size_t> name = specials->start_touching(text, point);
    if (!name) return point;
    if (*name > 0 && !strips && !specials->start_across(text, *name)) return *name;
    point = next_safe_split(text, point);
  }
  return kNone;
}

void BatchReader::add(std::string_view text, bool ends_document, TextBatch& batch) {
  if (batch.blocks.empty() || block_fill_ >= options_.block_bytes) {
    batch.blocks.emplace_back();
    block_fill_ = 0;
  }
  batch.blocks.back().push_back({text, ends_document, preceding_});
  block_fill_ += text.size() + 1;
  preceding_ = ends_document ? Preceding::nothing() : Preceding::text();
}

}  // namespace dew
