#pragma once

#include <string>
#include <string_view>

#include "tokenizer/tokenizer.h"

namespace dew {

/// Decodes one id at a time, as the tokenizer's decoder does a whole text.
class Detokenizer {
 public:
  /// `tokenizer` must outlive this.
  explicit Detokenizer(const Tokenizer& tokenizer, bool keep_special = false)
      : tokenizer_(&tokenizer),
        keep_special_(keep_special),
        spaces_to_strip_(tokenizer.vocabulary().decoder.stripped_spaces) {}

  /// Says that the ids to come continue a text, so that a space at their start is no prefix space.
  void continue_text();

  /// The bytes that `id` adds. They last until the next call.
  std::string_view add(TokenId id);

 private:
  std::string_view add_word_piece(TokenId id, std::string_view bytes);
  std::string_view join_words(std::string_view bytes);

  const Tokenizer* tokenizer_;
  bool keep_special_;
  int spaces_to_strip_;
  bool is_first_ = true;
  bool has_word_ = false;
  bool has_pending_space_ = false;
  std::string text_;
};

}  // namespace dew
