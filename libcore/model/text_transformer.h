#pragma once

#include "model/transformer.h"

namespace dew {

/// The language model's network: the one definition for training, scoring and decoding. With config.lora,
/// its own weights are frozen.
class TextTransformer {
 public:
  /// A model without a head only encodes.
  TextTransformer(const ParameterScope& scope, const ModelConfig& config, bool has_head = true);
  /// For weights that are laid out already.
  explicit TextTransformer(const ModelConfig& config) : TextTransformer({}, config) {}

  /// Ids, i32 [rows, 1], to the normalised last hidden states, [rows, width].
  Tensor operator()(Builder& graph, const Tensor& ids, const AttentionInputs& inputs) const;
  layers::Head head(Builder& graph) const;

 private:
  layers::Embedding token_embedding_;
  TrainedRows embedding_rows_;
  std::optional<layers::Embedding> type_embedding_;
  Transformer transformer_;
  std::optional<ParameterSpec> head_weight_;  // unset with tied embeddings
  std::optional<TrainedRows> head_rows_;
  std::optional<ParameterSpec> head_bias_;
};

/// In checkpoint order.
std::vector<ParameterSpec> language_model_parameters(const ModelConfig& config);

}  // namespace dew
