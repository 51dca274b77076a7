#pragma once

#include <map>
#include <string>

#include "interop/model_source.h"
#include "io/json/json.h"
#include "model/weight_format.h"

namespace dew {

/// train.base_weights: how a LoRA run holds its frozen matrices.
struct BaseWeights {
  WeightFormat format = WeightFormat::f32;
  std::map<std::string, WeightFormat> exceptions;  // by the matrix's name

  /// Reads the keys of a config's `train` section. `model` has the adapter.
  static BaseWeights read(Settings& train, const ModelConfig& model);
  Packing packing(DType compute) const;
};

/// Replaces `auto` in a new run's `train` section with the formats in which the base stores its matrices.
void resolve_base_weights(Json& train, const ModelSource& base);

}  // namespace dew
