#pragma once

#include <bit>
#include <cstdint>

namespace dew {

/// How a quantiser chooses between two levels.
///
/// A model that was tuned from a quantised base lies a small update away from that base's levels, and
/// rounding to the nearest would give the base back. Stochastic rounding keeps the update on average, and
/// adds little error there. Where a value could lie anywhere between levels it doubles the error, so formats
/// of few bits use it only in groups that are near their levels.
enum class Rounding : uint8_t { nearest, stochastic };

/// The mean squared distance from a level, in steps, below which such a group counts as near. Others have
/// about 0.07.
constexpr float kNearLevels = 0.045F;

/// What stochastic rounding adds, in steps: uniform in (-0.5, 0.5). It depends on the value alone, so the
/// result is the same on any threads.
constexpr float dither_for(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  for (int round = 0; round < 2; ++round) bits = (bits ^ bits >> 15) * 0x9e3779b1U;
  // A little short of a half, so that a value on its level stays there despite a rounded scale.
  return (static_cast<float>(bits >> 8) * 0x1p-24F - 0.5F) * 0.999F;
}

}  // namespace dew
