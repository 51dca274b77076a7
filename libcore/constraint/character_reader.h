#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <utility>

#include "tokenizer/unicode/unicode.h"

namespace dew::grammar {

/// Turns bytes into code points, one byte at a time: UTF-8, and inside a JSON string also its escapes. A \u
/// escape is not taken for printable ASCII, which has a plainer spelling.
class CharacterReader {
 public:
  enum class Result : uint8_t { rejected, partial, whole };

  explicit CharacterReader(bool is_json = false) : is_json_(is_json) {}

  /// The quote that closes a JSON string is rejected. After `partial`, there may still be no candidates.
  Result add(uint8_t byte) {
    if (stage_ != Stage::between || byte >= 0x80 || (is_json_ && byte == '\\')) return add_to_sequence(byte);
    code_ = byte;
    return is_json_ && (byte < ' ' || byte == '"') ? Result::rejected : Result::whole;
  }

  bool is_between_characters() const { return stage_ == Stage::between; }
  /// After `whole`: the character. Taking it makes all readers between characters equal.
  char32_t take() { return std::exchange(code_, 0); }

  /// After `partial`: calls `visit(first, last)` on the disjoint ranges that the character can still be in.
  template <class Visit>
  void for_each_candidate(const Visit& visit) const {
    const int open_bits = missing_ * (stage_ == Stage::utf8 ? 6 : 4);
    const char32_t first = code_ << open_bits;
    const char32_t last = first + (1U << open_bits) - 1;
    const auto within = [&](char32_t least, char32_t most, const auto& use) {
      if (first <= most && last >= least) use(std::max(first, least), std::min(last, most));
    };
    if (stage_ == Stage::utf8) return within(first_of_length_, kCodePoints - 1, visit);
    if (high_ != 0) {
      return within(kLow, kLastLow,
                    [&](char32_t from, char32_t to) { visit(pair(high_, from), pair(high_, to)); });
    }
    within(0, 0x1F, visit);
    if (stage_ == Stage::backslash) {
      for (const char32_t code : {U'"', U'/', U'\\'}) visit(code, code);
    }
    within(0x7F, 0xFFFF, visit);
    within(kHigh, kLow - 1, [&](char32_t from, char32_t to) { visit(pair(from, kLow), pair(to, kLastLow)); });
  }

  auto operator<=>(const CharacterReader&) const = default;

 private:
  enum class Stage : uint8_t { between, utf8, backslash, hex, after_high };

  // Surrogates.
  static constexpr char32_t kHigh = 0xD800;
  static constexpr char32_t kLow = 0xDC00;
  static constexpr char32_t kLastLow = 0xDFFF;
  static char32_t pair(char32_t high, char32_t low) {
    return 0x10000 + ((high - kHigh) << 10) + (low - kLow);
  }

  Result add_to_sequence(uint8_t byte);
  Result add_lead(uint8_t byte);
  Result add_hex_digit(uint8_t byte);
  Result expect_unit(Stage stage);
  Result finish(char32_t code);

  bool is_json_;
  Stage stage_ = Stage::between;
  uint8_t missing_ = 0;           // continuation bytes, or hex digits
  char32_t code_ = 0;             // the bits so far
  char32_t first_of_length_ = 0;  // below it, this UTF-8 sequence would be overlong
  char32_t high_ = 0;             // the first half of a surrogate pair
};

}  // namespace dew::grammar
