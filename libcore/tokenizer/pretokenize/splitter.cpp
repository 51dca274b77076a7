#include "tokenizer/pretokenize/splitter.h"

#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

const Stripping& no_stripping() {
  static const Stripping kNoStripping;
  return kNoStripping;
}

}  // namespace

void PieceBatcher::add(std::string_view piece, std::string_view suffix) {
  bounds_[++count_] = text_.append(piece).append(suffix).size();
  if (count_ == kPiecesPerBatch) flush();
}

void PieceBatcher::flush() {
  if (count_ > 0) visit_(text_, std::span(bounds_).first(count_ + 1));
  text_.clear();
  count_ = 0;
}

const Stripping& Splitter::stripping() const {
  return no_stripping();
}

const Stripping& stripping_of(const Vocabulary& vocabulary) {
  return vocabulary.splitter ? vocabulary.splitter->stripping() : no_stripping();
}

size_t Splitter::find_safe_split_between(std::string_view text, size_t from,
                                         FunctionRef<bool(char32_t, char32_t)> is_safe_split) {
  // Three continuation bytes finish any character that began earlier, and the last bytes may begin one.
  size_t at = from;
  while (at < from + kMaxUtf8Bytes - 1 && at < text.size() && is_continuation_byte(text[at])) ++at;
  while (at + 2 * kMaxUtf8Bytes <= text.size()) {
    const Utf8Character left = first_character(text.substr(at));
    at += left.bytes;
    if (is_safe_split(left.code, first_character(text.substr(at)).code)) return at;
  }
  return std::string_view::npos;
}

}  // namespace dew
