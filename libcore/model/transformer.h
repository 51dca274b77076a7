#pragma once

#include <vector>

#include "graph/executor.h"
#include "model/block.h"
#include "model/position_table.h"

namespace dew {

/// The positions, the blocks and the norm at one end of them, which every kind of input shares.
class Transformer {
 public:
  Transformer(const ParameterScope& scope, const ModelConfig& config);

  const ModelConfig& config() const { return config_; }
  /// [rows, width] in and out. `condition`, [examples, width], is for a conditioned model.
  Tensor operator()(Builder& graph, const Tensor& embedded, const AttentionInputs& inputs,
                    const Tensor& condition = {}) const;

 private:
  ModelConfig config_;
  std::optional<PositionTable> positions_;
  std::vector<Block> blocks_;
  StreamNorm outer_norm_;  // after the blocks, or before them where each ends with a norm
};

/// Declares the inputs "positions" and "bounds" for examples of `length` rows.
AttentionInputs sequence_inputs(Builder& graph, int64_t length, bool causal);
/// Fills them for an example that is one sequence, of which only the rows [first, end) can be attended to.
void fill_one_sequence(Inputs& inputs, int64_t example, int64_t first, int64_t end);

/// Ids that look up a table's first row for each row of `like`: an input that is left at zero.
Tensor first_row_ids(Builder& graph, const std::string& name, const Tensor& like);

/// Under LoRA, a model's own weights are frozen.
inline ParameterScope frozen_under_lora(const ParameterScope& scope, const ModelConfig& config) {
  return config.lora ? scope.frozen() : scope;
}

/// A linear map with a bias, from a model's hidden states to `outputs` logits or numbers.
layers::Linear output_layer(const ParameterScope& scope, const ModelConfig& config, int64_t outputs);

}  // namespace dew
