#pragma once

#include <cstdint>
#include <string_view>

// What the reader and the writer of GGUF files share.
namespace dew {

constexpr std::string_view kGgufMagic = "GGUF";

/// Every tensor's bytes start at a multiple of this, unless general.alignment gives another.
constexpr int64_t kGgufAlignment = 32;

/// The type of a key's value. A file has it as a u32.
enum class GgufType : uint8_t { u8, i8, u16, i16, u32, i32, f32, boolean, text, array, u64, i64, f64 };

/// The bytes of one value. A text or an array has at least these, for its length.
constexpr uint64_t size_of(GgufType type) {
  switch (type) {
    case GgufType::u8:
    case GgufType::i8:
    case GgufType::boolean: return 1;
    case GgufType::u16:
    case GgufType::i16: return 2;
    case GgufType::u32:
    case GgufType::i32:
    case GgufType::f32: return 4;
    default: return 8;
  }
}

}  // namespace dew
