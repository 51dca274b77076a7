#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dew {

/// The last stage of the pipeline: Hugging Face's decoders. Most act on each token alone, so they are applied
/// once, to make Vocabulary::tokens. The Detokenizer does what depends on a token's place in the text.
struct TokenDecoder {
  struct Step {
    enum class Kind : uint8_t { byte_level, byte_fallback, replace, word_piece };

    Kind kind;
    std::string pattern;          // of `replace`, and not empty; or the prefix of `word_piece`
    std::string content;          // of `replace`
    bool drops_in_first = false;  // Metaspace: in a text's first token, the pattern is replaced by nothing
    bool cleans_up = false;       // of `word_piece`: no space stands before a full stop, a comma and the like
  };

  /// SentencePiece's own: `mark` is a space, and <0x41> a byte.
  static TokenDecoder sentencepiece(const std::string& mark, bool strips_prefix);

  /// The bytes of the token that a tokenizer.json spells so.
  std::string bytes_of(std::string_view spelling, bool is_first = false) const;
  bool changes_first_token() const;
  /// The decoder of a tokenizer.json for BPE.
  std::string json() const;

  std::vector<Step> steps = {{.kind = Step::Kind::byte_level}};
  int stripped_spaces = 0;   // Strip: a text loses up to this many from its start
  bool joins_words = false;  // a text has one space between words, and none at its ends
};

/// The byte that a spelling such as <0x0A> stands for, or -1.
int fallback_byte(std::string_view spelling);
std::string fallback_spelling(int byte);

}  // namespace dew
