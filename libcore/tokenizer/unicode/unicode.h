#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace dew {

constexpr char32_t kCodePoints = 0x110000;
constexpr size_t kMaxUtf8Bytes = 4;
/// Stands for a byte that is not part of a well-formed character.
constexpr char32_t kStrayByte = 0xD800;

struct Utf8Character {
  char32_t code;
  int bytes;
};

constexpr bool is_continuation_byte(char byte) {
  return (static_cast<uint8_t>(byte) & 0xC0) == 0x80;
}

/// Decodes the first character of `text`, which is not empty. Invalid UTF-8 gives one kStrayByte per byte.
/// This runs for every character of a corpus: with utf8proc_iterate(), NFC scans Chinese text 14% slower.
constexpr Utf8Character first_character(std::string_view text) {
  constexpr Utf8Character kStray{kStrayByte, 1};
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return kStray;
  const int bytes = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (std::ssize(text) < bytes) return kStray;
  char32_t code = lead & (0x7F >> bytes);
  for (int index = 1; index < bytes; ++index) {
    if (!is_continuation_byte(text[index])) return kStray;
    code = code << 6 | (text[index] & 0x3F);
  }
  const bool overlong = (bytes == 3 && code < 0x800) || (bytes == 4 && code < 0x10000);
  const bool surrogate = code >= 0xD800 && code < 0xE000;
  return overlong || surrogate || code >= kCodePoints ? kStray : Utf8Character{code, bytes};
}

/// The same for the last character.
constexpr Utf8Character last_character(std::string_view text) {
  size_t at = text.size() - 1;
  while (at > 0 && text.size() - at < kMaxUtf8Bytes && is_continuation_byte(text[at])) --at;
  const Utf8Character character = first_character(text.substr(at));
  return at + character.bytes == text.size() ? character : Utf8Character{kStrayByte, 1};
}

bool is_utf8(std::string_view text);
void append_utf8(std::string& text, char32_t code);

enum class UnicodeClass : char {
  letter = 'L',
  digit = 'D',    // Nd
  numeral = 'N',  // Nl and No
  space = 'S',    // White_Space
  other = 'X',
};

/// By Unicode 16.0. The table is dew's own, so that ids do not depend on a system library's Unicode version.
UnicodeClass unicode_class(char32_t code);
/// The exclusive end of the run of code points, from `code` on, that share its class.
char32_t unicode_class_end(char32_t code);

/// As Python's str.isspace() and str.split() have it.
inline bool is_python_space(char32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  return unicode_class(code) == UnicodeClass::space;
}

}  // namespace dew
