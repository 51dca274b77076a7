#pragma once

#include "model/model_config.h"

namespace dew {

/// The matrix [context, position_rows()] that resizes learned positions to the model's grid of patches, as
/// PyTorch's bicubic interpolation does. A class token keeps its own.
std::vector<float> position_resizing(const ModelConfig& config);

/// A model's learned positions, with a row for each place of its context.
class PositionTable {
 public:
  PositionTable(const ParameterScope& scope, const ModelConfig& config);

  Tensor add_to(Builder& graph, const Tensor& x, const Tensor& positions) const;

 private:
  layers::Embedding table_;
  std::vector<float> resizing_;  // empty where the table fits
};

}  // namespace dew
