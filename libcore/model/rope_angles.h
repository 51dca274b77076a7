#pragma once

#include <vector>

#include "model/model_config.h"

namespace dew {

/// rope_theta, once ntk scaling has raised it.
double rope_base(const ModelConfig& config);

/// The rotation of one pair of a head's elements, in radians per position. `is_long` is for LongRoPE.
double rope_frequency(const ModelConfig& config, int64_t pair, bool is_long = false);

/// op::Rope's table for a sequence of `positions`: [positions, rotated_dim()].
std::vector<float> rope_angles(const ModelConfig& config, int64_t positions);

}  // namespace dew
