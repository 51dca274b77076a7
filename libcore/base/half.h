#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

// IEEE fp16, which dew uses only in files.
namespace dew {

constexpr float kLargestHalf = 65504;

inline float half_to_float(uint16_t half) {
  const uint32_t magnitude = half & 0x7fffU;
  // The product moves the exponent's bias from 15 to 127, and normalises what was subnormal.
  const uint32_t bits = magnitude >= 0x7c00U
                            ? magnitude << 13 | 0x7f800000U
                            : std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude << 13) * 0x1p112F);
  return std::bit_cast<float>(bits | (half & 0x8000U) << 16);
}

/// Rounds a value that fits to nearest, ties to even.
inline uint16_t float_to_half(float value) {
  const float size = std::abs(value);
  const auto bits = std::bit_cast<uint32_t>(size);
  // A float's ulp at 0.5 is 2^-24, the spacing of fp16 subnormals, so adding 0.5 does the rounding.
  const uint32_t magnitude = size < 0x1p-14F ? std::bit_cast<uint32_t>(size + 0.5F) & 0x7ffU
                                             : (bits - (112U << 23) + 0xfffU + (bits >> 13 & 1U)) >> 13;
  return static_cast<uint16_t>(magnitude | (std::bit_cast<uint32_t>(value) >> 16 & 0x8000U));
}

}  // namespace dew
