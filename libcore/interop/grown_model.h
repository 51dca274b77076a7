#pragma once

#include <span>

#include "interop/model_source.h"

namespace dew {

/// `base` with the shapes of `wanted`, which may have a larger vocabulary and other parameters too. The rows
/// of new tokens, up to `ids`, get the mean of the others, which leaves the model's predictions nearly
/// unchanged.
Checkpoint grown_model(const ModelSource& base, int64_t ids, std::span<const ParameterSpec> wanted);

}  // namespace dew
