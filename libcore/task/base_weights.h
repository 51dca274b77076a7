#pragma once

#include <map>
#include <optional>
#include <string>

#include "interop/model_source.h"
#include "io/json/json.h"
#include "model/weight_format.h"

namespace dew {

/// How a frozen model's matrices are held: LoRA's base, by train.base_weights and train.base_exceptions, or a
/// teacher, by the same keys of `objective` with "teacher" for their `owner`.
struct BaseWeights {
  WeightFormat format = WeightFormat::f32;
  std::map<std::string, WeightFormat> exceptions;  // by the matrix's name

  /// A base's `model` has the adapter.
  static BaseWeights read(Settings& section, const ModelConfig& model, const std::string& owner = "base");
  /// Nothing for f32.
  std::optional<DType> panels_of(const ParameterSpec& matrix) const;
  /// For a run's weights, frozen sets included.
  Packing packing(DType compute) const;
};

/// Replaces `auto` in a section of a new run's config with the formats in which `model` stores its matrices.
void resolve_base_weights(Json& section, const ModelSource& model, const std::string& owner = "base");

}  // namespace dew
