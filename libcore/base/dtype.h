#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace dew {

/// An element of u4x2 is a byte that holds two unsigned numbers of 4 bits.
enum class DType : uint8_t { f32, bf16, i32, u64, i8, u4x2 };

constexpr int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::i8:
    case DType::u4x2: return 1;
    case DType::bf16: return 2;
    case DType::u64: return 8;
    default: return 4;
  }
}

constexpr std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return "f32";
    case DType::bf16: return "bf16";
    case DType::i8: return "i8";
    case DType::u4x2: return "u4x2";
    case DType::i32: return "i32";
    default: return "u64";
  }
}

/// The bits of a bf16.
using Bf16 = uint16_t;

constexpr float from_bf16(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

/// Rounds to nearest, ties to even. A NaN stays a NaN.
constexpr uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return static_cast<uint16_t>((bits >> 16) | 0x40U);
  return static_cast<uint16_t>((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

}  // namespace dew
