#include "constraint/character_reader.h"

#include <array>
#include <bit>
#include <string_view>

namespace dew::grammar {

CharacterReader::Result CharacterReader::add_to_sequence(uint8_t byte) {
  switch (stage_) {
    case Stage::between: return byte == '\\' ? expect_unit(Stage::backslash) : add_lead(byte);
    case Stage::utf8:
      if (!is_continuation_byte(static_cast<char>(byte))) return Result::rejected;
      code_ = code_ << 6 | (byte & 0x3F);
      if (--missing_ > 0) return Result::partial;
      return code_ < first_of_length_ ? Result::rejected : finish(code_);
    case Stage::backslash: {
      if (byte == 'u') return expect_unit(Stage::hex);
      const size_t index = std::string_view(R"("\/bfnrt)").find(static_cast<char>(byte));
      if (high_ != 0 || index == std::string_view::npos) return Result::rejected;
      return finish(U"\"\\/\b\f\n\r\t"[index]);
    }
    case Stage::hex: return add_hex_digit(byte);
    case Stage::after_high: return byte == '\\' ? expect_unit(Stage::backslash) : Result::rejected;
  }
  return Result::rejected;
}

CharacterReader::Result CharacterReader::add_lead(uint8_t byte) {
  const int length = std::countl_one(byte);
  if (length < 2 || length > 4) return Result::rejected;
  stage_ = Stage::utf8;
  missing_ = static_cast<uint8_t>(length - 1);
  code_ = byte & (0x7F >> length);
  first_of_length_ = std::array<char32_t, 3>{0x80, 0x800, 0x10000}[length - 2];
  return Result::partial;
}

CharacterReader::Result CharacterReader::add_hex_digit(uint8_t byte) {
  const size_t index = std::string_view("0123456789abcdefABCDEF").find(static_cast<char>(byte));
  if (index == std::string_view::npos) return Result::rejected;
  code_ = code_ << 4 | static_cast<char32_t>(index < 16 ? index : index - 6);
  if (--missing_ > 0) return Result::partial;
  if (high_ != 0) return code_ >= kLow && code_ <= kLastLow ? finish(pair(high_, code_)) : Result::rejected;
  if (code_ < kHigh || code_ >= kLow) return code_ >= ' ' && code_ < 0x7F ? Result::rejected : finish(code_);
  high_ = code_;
  return expect_unit(Stage::after_high);
}

/// In each of an escape's stages, all four digits of a UTF-16 unit may still come.
CharacterReader::Result CharacterReader::expect_unit(Stage stage) {
  stage_ = stage;
  missing_ = 4;
  code_ = 0;
  return Result::partial;
}

CharacterReader::Result CharacterReader::finish(char32_t code) {
  *this = CharacterReader(is_json_);
  code_ = code;
  return Result::whole;
}

}  // namespace dew::grammar
