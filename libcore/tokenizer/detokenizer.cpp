#include "tokenizer/detokenizer.h"

#include <utility>

namespace dew {

void Detokenizer::continue_text() {
  is_first_ = false;
  spaces_to_strip_ = 0;
}

std::string_view Detokenizer::add(TokenId id) {
  if (!keep_special_ && tokenizer_->is_special(id)) return {};
  const Vocabulary& vocabulary = tokenizer_->vocabulary();
  const TokenDecoder& decoder = vocabulary.decoder;
  std::string_view bytes = tokenizer_->token_bytes(id);
  if (decoder.joins_words) return join_words(bytes);
  if (bytes.empty()) return bytes;
  if (std::exchange(is_first_, false) && decoder.changes_first_token() && !tokenizer_->is_special(id))
    bytes = text_ = decoder.bytes_of(vocabulary.name_of(id), /*is_first=*/true);
  for (; spaces_to_strip_ > 0 && bytes.starts_with(' '); --spaces_to_strip_) bytes.remove_prefix(1);
  if (!bytes.empty()) spaces_to_strip_ = 0;
  return bytes;
}

/// A space is held back until the next word.
std::string_view Detokenizer::join_words(std::string_view bytes) {
  text_.clear();
  for (const char byte : bytes) {
    if (byte == ' ') {
      has_pending_space_ = has_word_;
      continue;
    }
    if (std::exchange(has_pending_space_, false)) text_ += ' ';
    text_ += byte;
    has_word_ = true;
  }
  return text_;
}

}  // namespace dew
