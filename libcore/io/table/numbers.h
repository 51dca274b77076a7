#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

#include "io/table/ascii.h"
#include "io/table/options.h"
#include "io/table/short_text.h"

namespace dew::table {

/// A double holds any integer of this many digits, and these powers, exactly.
constexpr size_t kExactDoubleDigits = 15;
constexpr std::array kExactPowersOfTen = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                          1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

/// The parts of a number as it was written.
struct NumberParts {
  bool negative = false;
  std::string_view whole;  // digits, and any separators between them
  std::string_view fraction;
  std::string_view exponent;  // with its sign
  bool has_decimal_mark = false;
  bool is_grouped = false;

  bool looks_whole() const { return !has_decimal_mark && exponent.empty(); }
  /// nullopt unless it is exactly a 64-bit integer.
  std::optional<int64_t> integer() const;
  /// nullopt if it is too large for a double.
  std::optional<double> real() const;
};

/// The fast path for the commonest form: up to 15 digits, with perhaps a point among them.
struct PlainNumber {
  int64_t digits = -1;  // without the point; negative for any other text
  int32_t whole = 0;    // how many stand before the point
  int32_t fraction = 0;

  [[gnu::always_inline]] explicit PlainNumber(std::string_view text) {
    if (!text.empty() && text.size() <= sizeof(uint64_t)) {
      read_short(text);
    } else if (!text.empty() && text.size() <= kExactDoubleDigits) {
      read_long(text);
    }
  }

  bool is_integer() const { return digits >= 0 && fraction == 0; }
  /// With three digits after it, the point might be a thousands separator.
  bool is_clear() const { return digits >= 0 && fraction != 3; }
  double real() const { return static_cast<double>(digits) / kExactPowersOfTen[fraction]; }  // one rounding

 private:
  /// All digits at once, as the bytes of one word.
  [[gnu::always_inline]] void read_short(std::string_view text) {
    const auto size = static_cast<int32_t>(text.size());
    uint64_t bytes = short_text_digits(text);
    const uint64_t others = non_digits(bytes);
    whole = size;
    if (others != 0) {
      const int point = std::countr_zero(others) / 8;
      if ((others & (others - 1)) != 0 || (bytes >> (8 * point) & 0xff) != ('.' ^ '0') || point == 7 ||
          point == 8 - size)
        return;
      fraction = 7 - point;
      whole = size - fraction - 1;
      const uint64_t before = (uint64_t{1} << (8 * point)) - 1;
      bytes = (bytes & before) << 8 | (bytes & ~before << 8);
    }
    bytes = (bytes * 10 + (bytes >> 8)) & 0x00ff00ff00ff00ff;
    bytes = (bytes * 100 + (bytes >> 16)) & 0x0000ffff0000ffff;
    digits = static_cast<uint32_t>(bytes * 10'000 + (bytes >> 32));
  }

  [[gnu::always_inline]] void read_long(std::string_view text) {
    int64_t value = 0;
    size_t point = text.size();
    for (size_t at = 0; at < text.size(); ++at) {
      if (is_digit(text[at])) {
        value = 10 * value + (text[at] - '0');
      } else if (text[at] == '.' && point == text.size() && at > 0 && at + 1 < text.size()) {
        point = at;
      } else {
        return;
      }
    }
    digits = value;
    whole = static_cast<int32_t>(point);
    fraction = point == text.size() ? 0 : static_cast<int32_t>(text.size() - point - 1);
  }
};

/// Takes thousands separators (the other mark, spaces, apostrophes), exponents, and a minus that is
/// typographic, follows the number, or is an accountant's brackets.
std::optional<NumberParts> scan_number(std::string_view text, DecimalMark mark);

/// With either mark, trying `preferred` first.
std::optional<NumberParts> scan_number_with_any_mark(std::string_view text, DecimalMark preferred);

}  // namespace dew::table
