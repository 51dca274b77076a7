#pragma once

#include <cstdint>
#include <vector>

namespace dew {

/// What BERT's normalizer and pre-tokenizer, and their kin, look for in a character. Hugging Face's
/// tokenizers takes each from a crate with a Unicode version of its own, so the table is what that library
/// does.
class CharacterTraits {
 public:
  enum Bit : uint8_t {
    space = 1,
    punctuation = 2,     // ASCII's symbols too
    control = 4,         // what clean_text removes
    chinese = 8,         // an ideograph
    nonspacing = 16,     // what BertNormalizer's strip_accents removes
    mark = 32,           // what StripAccents removes
    capital = 64,        // has another lower case
    compatibility = 128  // NFKD differs from NFD
  };

  static const CharacterTraits& table();

  /// The bits of a code point.
  uint8_t operator[](char32_t code) const { return bits_[code]; }

 private:
  CharacterTraits();

  std::vector<uint8_t> bits_;
};

/// Of a capital. The dotted I, U+0130, gives a plain i, and the caller adds its dot.
char32_t lower_case_of(char32_t capital);

}  // namespace dew
