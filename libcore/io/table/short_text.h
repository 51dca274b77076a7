#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace dew::table {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kEachByte = 0x0101010101010101;

/// One to eight bytes as a word, the first lowest and padded with zeros. The loads overlap, since a loop over
/// cells of mixed lengths would mispredict its end.
[[gnu::always_inline]] inline uint64_t short_text_word(std::string_view text) {
  const size_t size = text.size();
  if (size >= 4) {
    uint32_t first = 0;
    uint32_t last = 0;
    std::memcpy(&first, text.data(), 4);
    std::memcpy(&last, text.data() + size - 4, 4);
    return first | uint64_t{last} << (8 * (size - 4));
  }
  const auto byte = [&](size_t at) { return uint64_t{static_cast<unsigned char>(text[at])} << (8 * at); };
  return byte(0) | byte(size / 2) | byte(size - 1);
}

/// The same with 0 to 9 for a digit, but padded in front, so that the last byte is highest.
[[gnu::always_inline]] inline uint64_t short_text_digits(std::string_view text) {
  return (short_text_word(text) ^ (kEachByte * '0')) << (64 - 8 * text.size());
}

/// The top bit of each byte of short_text_digits() that is no digit, and perhaps of one that follows such.
constexpr uint64_t non_digits(uint64_t digits) {
  return ((digits + kEachByte * (0x80 - 10)) | digits) & (kEachByte * 0x80);
}

}  // namespace dew::table
