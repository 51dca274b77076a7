#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "base/rounding.h"

// Choosing the evenly spaced grid to which a group of values is rounded.
//
// Four groups are searched at once, one in each lane of a vector. No operation crosses lanes, so every
// processor gives the same bits.
namespace dew::blocks {

constexpr int kLanes = 4;
using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

inline Lanes all_lanes(float value) {
  return Lanes{} + value;
}

inline Lanes lane_min(Lanes a, Lanes b) {
  return a < b ? a : b;
}

inline Lanes lane_max(Lanes a, Lanes b) {
  return a > b ? a : b;
}

/// Rounds to an integer in [low, high]. Floats near the constant are one apart, so the sum does the rounding.
inline Lanes round_within(Lanes value, Lanes low, Lanes high) {
  return lane_min(lane_max(value, low), high) + 0x1.8p23F - 0x1.8p23F;
}

/// Zero where it would be huge, so that a group of zeros needs no case of its own.
inline Lanes reciprocal(Lanes value) {
  return lane_max(value, -value) > 1e-30F ? 1 / value : Lanes{};
}

/// value = step * level + offset
struct Grid {
  Lanes step{};
  Lanes offset{};
};

/// For each lane, the candidate with the least error so far, and the earliest of equals.
struct BestGrid {
  Grid grid;
  Lanes error = all_lanes(INFINITY);

  void offer(const Grid& candidate, Lanes candidate_error) {
    const auto is_better = candidate_error < error;
    grid = {is_better ? candidate.step : grid.step, is_better ? candidate.offset : grid.offset};
    error = is_better ? candidate_error : error;
  }
};

/// Four consecutive groups of kSize values, whose levels run from `lowest` to `highest`.
template <int kSize>
class Groups {
 public:
  Groups(const float* values, int lowest, int highest)
      : lowest_(all_lanes(static_cast<float>(lowest))), highest_(all_lanes(static_cast<float>(highest))) {
    Lanes magnitudes{};
    for (int index = 0; index < kSize; ++index) {
      const Lanes value = gather(values + index);
      values_[index] = value;
      weights_[index] = lane_max(value, -value);
      magnitudes += weights_[index];
      least_ = lane_min(least_, value);
      most_ = lane_max(most_, value);
    }
    // Errors count for more in large values: by plain squared error the search would clip a model's outliers.
    for (Lanes& weight : weights_) weight += magnitudes * (kWeightFloor / kSize);
  }

  /// Multiplies each value's weight by its entry in `importance`, which lies as the values do.
  void weigh(const float* importance) {
    for (int index = 0; index < kSize; ++index) weights_[index] *= gather(importance + index);
  }

  /// The step that puts the largest magnitude on the lowest level, which reaches further than the highest.
  Lanes covering_step() const { return (most_ > -least_ ? most_ : least_) / lowest_; }

  /// The weighted squared error of rounding to `grid`.
  Lanes error(const Grid& grid) const {
    const Lanes inverse = reciprocal(grid.step);
    Lanes sum{};
    for (int index = 0; index < kSize; ++index) {
      const Lanes value = values_[index] - grid.offset;
      const Lanes miss = level(value * inverse) * grid.step - value;
      sum += weights_[index] * (miss * miss);
    }
    return sum;
  }

  /// The best step for a grid through zero. Each trial fixes the levels, for which least squares gives a
  /// step.
  Lanes fit_step() const {
    const Lanes unit = reciprocal(covering_step() * lowest_);
    BestGrid best;
    for (const float reach : kReaches) {
      const Lanes inverse = (lowest_ + reach) * unit;
      Lanes products{};
      Lanes squares{};
      for (int index = 0; index < kSize; ++index) {
        const Lanes rounded = level(values_[index] * inverse);
        const Lanes weighted = weights_[index] * rounded;
        products += weighted * values_[index];
        squares += weighted * rounded;
      }
      const Lanes step = products * reciprocal(squares);
      best.offer({.step = step}, -step * products);  // the error, less a constant
    }
    return best.grid.step;
  }

  /// The best grid with levels from 0, and with an offset of at most `max_offset`. Each trial fixes the
  /// levels, for which least squares gives a step and an offset.
  Grid fit_grid(float max_offset) const {
    const Lanes low = lane_min(least_, all_lanes(max_offset));
    const Lanes range = most_ - low;
    // Measured from the low end, the sums do not cancel where all values are far from zero.
    std::array<Lanes, kSize> heights;
    Lanes total{};
    Lanes moment{};
    for (int index = 0; index < kSize; ++index) {
      heights[index] = values_[index] - low;
      total += weights_[index];
      moment += weights_[index] * heights[index];
    }
    const Lanes per_total = reciprocal(total);
    BestGrid best;
    for (const float below : kMargins) {
      for (const float above : kMargins) {
        const Lanes inverse = (highest_ - below - above) * reciprocal(range);
        Lanes levels{};
        Lanes squares{};
        Lanes products{};
        for (int index = 0; index < kSize; ++index) {
          const Lanes rounded = level(heights[index] * inverse + below);
          const Lanes weighted = weights_[index] * rounded;
          levels += weighted;
          squares += weighted * rounded;
          products += weighted * heights[index];
        }
        const Lanes mean_level = levels * per_total;
        const Lanes slope = (products - mean_level * moment) * reciprocal(squares - mean_level * levels);
        const Lanes shift = lane_min((moment - slope * levels) * per_total, max_offset - low);
        const Lanes step = (products - shift * levels) * reciprocal(squares);
        // The error, less a constant.
        best.offer({step, low + shift},
                   shift * (shift * total - 2 * moment) - step * (products - shift * levels));
      }
    }
    return best.grid;
  }

  /// Writes each value's level, counted from the lowest, in the order of the values.
  void write_levels(const Grid& grid, Rounding rounding, uint8_t* levels) const {
    using Integers = int32_t __attribute__((vector_size(sizeof(Lanes))));
    const Lanes inverse = reciprocal(grid.step);
    const Lanes dithers = rounding == Rounding::stochastic ? should_dither(grid) : Lanes{};
    for (int index = 0; index < kSize; ++index) {
      Lanes steps = (values_[index] - grid.offset) * inverse;
      for (int lane = 0; rounding == Rounding::stochastic && lane < kLanes; ++lane)
        steps[lane] += dithers[lane] * dither_for(values_[index][lane]);
      const auto rounded = __builtin_convertvector(level(steps) - lowest_, Integers);
      for (int lane = 0; lane < kLanes; ++lane)
        levels[lane * kSize + index] = static_cast<uint8_t>(rounded[lane]);
    }
  }

 private:
  static constexpr float kWeightFloor = 2;  // in mean magnitudes
  /// In steps: how far a trial's end lies beyond the value that it is to cover.
  static constexpr std::array kReaches = {0.F, 0.35F, -0.3F, 0.8F};
  static constexpr std::array kMargins = {0.F, -0.3F, 0.3F, -0.6F, 0.7F};

  static Lanes gather(const float* first) {
    return Lanes{first[0], first[kSize], first[2 * kSize], first[3 * kSize]};
  }

  /// 1 or 0 in each lane. From 6 bits on the added error is small, and an update is often too large to tell.
  Lanes should_dither(const Grid& grid) const {
    const Lanes inverse = reciprocal(grid.step);
    Lanes squares{};
    for (const Lanes value : values_) {
      const Lanes steps = (value - grid.offset) * inverse;
      squares += (steps - level(steps)) * (steps - level(steps));
    }
    return squares < kNearLevels * kSize || highest_ - lowest_ >= 63 ? all_lanes(1) : Lanes{};
  }

  Lanes level(Lanes steps) const { return round_within(steps, lowest_, highest_); }

  std::array<Lanes, kSize> values_;
  std::array<Lanes, kSize> weights_;
  Lanes least_ = all_lanes(INFINITY);
  Lanes most_ = all_lanes(-INFINITY);
  Lanes lowest_;
  Lanes highest_;
};

}  // namespace dew::blocks
