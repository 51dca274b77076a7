#include "model/rope_angles.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace dew {
namespace {

/// From 0 for the pairs that turn more than beta_fast times in the original context, to 1 for those that turn
/// fewer than beta_slow times.
double yarn_ramp(const ModelConfig& config, int64_t pair) {
  const RopeScaling& yarn = config.rope_scaling;
  const auto dim = static_cast<double>(config.rotated_dim());
  const auto pair_turning = [&](double turns) {
    const double period = static_cast<double>(yarn.original_context) / turns;
    return dim * std::log(period / (2 * std::numbers::pi)) / (2 * std::log(config.rope_theta));
  };
  const double fast = pair_turning(yarn.beta_fast);
  const double slow = pair_turning(yarn.beta_slow);
  const double low = std::max(yarn.truncate ? std::floor(fast) : fast, 0.0);
  const double high = std::min(yarn.truncate ? std::ceil(slow) : slow, dim - 1);
  return std::clamp((static_cast<double>(pair) - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
}

}  // namespace

double rope_base(const ModelConfig& config) {
  const auto dim = static_cast<double>(config.rotated_dim());
  // A head with one pair has the same frequency under any base.
  if (config.rope_scaling.kind != RopeScaling::Kind::ntk || dim <= 2) return config.rope_theta;
  return config.rope_theta * std::pow(config.rope_scaling.factor, dim / (dim - 2));
}

double rope_frequency(const ModelConfig& config, int64_t pair, bool is_long) {
  const RopeScaling& scaling = config.rope_scaling;
  const auto dim = static_cast<double>(config.rotated_dim());
  const double plain = std::pow(rope_base(config), -2.0 * static_cast<double>(pair) / dim);
  switch (scaling.kind) {
    case RopeScaling::Kind::linear: return plain / scaling.factor;
    case RopeScaling::Kind::llama3: {
      // High frequencies are kept, low ones are divided by the factor, and those between are interpolated.
      const double turns = static_cast<double>(scaling.original_context) * plain / (2 * std::numbers::pi);
      const double kept = (turns - scaling.low_frequency_factor) /
                          (scaling.high_frequency_factor - scaling.low_frequency_factor);
      return std::lerp(plain / scaling.factor, plain, std::clamp(kept, 0.0, 1.0));
    }
    case RopeScaling::Kind::yarn: return std::lerp(plain, plain / scaling.factor, yarn_ramp(config, pair));
    case RopeScaling::Kind::longrope:
      return plain / (is_long ? scaling.long_factor : scaling.short_factor)[pair];
    default: return plain;
  }
}

std::vector<float> rope_angles(const ModelConfig& config, int64_t positions) {
  const int64_t dim = config.rotated_dim();
  const double factor = config.rope_scaling.attention_factor;
  std::vector<float> table(positions * dim);
  // Axial RoPE: in a grid the pairs alternate between the axes, and each axis gets the full range of
  // frequencies.
  const int64_t axes = !config.grid ? 1 : config.grid->extent()[2] > 1 ? 3 : 2;
  for (int64_t pair = 0; pair < dim / 2; ++pair) {
    const double step = rope_frequency(config, pair / axes * axes, config.is_long(positions));
    for (int64_t position = 0; position < positions; ++position) {
      const int64_t place = config.grid ? config.grid->place_of(position)[pair % axes] : position;
      const double angle = static_cast<double>(place) * step;
      table[position * dim + pair] = static_cast<float>(factor * std::cos(angle));
      table[position * dim + dim / 2 + pair] = static_cast<float>(factor * std::sin(angle));
    }
  }
  return table;
}

}  // namespace dew
