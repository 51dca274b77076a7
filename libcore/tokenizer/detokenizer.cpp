#include "tokenizer/detokenizer.h"

#include <algorithm>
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
  if (vocabulary.word_piece) return add_word_piece(id, bytes);
  if (bytes.empty()) return bytes;
  if (std::exchange(is_first_, false) && decoder.changes_first_token() && !tokenizer_->is_special(id))
    bytes = text_ = decoder.bytes_of(vocabulary.name_of(id), /*is_first=*/true);
  for (; spaces_to_strip_ > 0 && bytes.starts_with(' '); --spaces_to_strip_) bytes.remove_prefix(1);
  if (!bytes.empty()) spaces_to_strip_ = 0;
  return bytes;
}

/// The first token keeps its prefix and gets no space. A special token gets one, which its name lacks.
std::string_view Detokenizer::add_word_piece(TokenId id, std::string_view bytes) {
  const Vocabulary& vocabulary = tokenizer_->vocabulary();
  if (vocabulary.word_piece.value().spellings[id].empty()) return {};
  const bool is_first = std::exchange(is_first_, false);
  if (!is_first && !tokenizer_->is_special(id)) return bytes;
  const bool is_normalized = std::ranges::binary_search(vocabulary.normalized, id);
  return text_ = vocabulary.decoder.bytes_of(
             is_normalized ? vocabulary.normalized_name_of(id) : vocabulary.name_of(id), is_first);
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
