#pragma once

#include "interop/hf/hf_mapper.h"

// The RoPE keys of a config.json: theta, the part of a head that rotates, and the scaling.
namespace dew {

/// The model's sizes are set already.
void read_hf_rope(Settings& config, const HfRope& usual, ModelConfig& model);

/// Leaves out what the class lacks.
void write_hf_rope(const ModelConfig& model, const HfRope& usual, Json& config);

}  // namespace dew
