#pragma once

#include <string>

#include "model/lora/lora.h"

// The layers that LoRA changes. Without an adapter, they add no parameters and no ops.
namespace dew {

/// A linear map, plus the low-rank update of each of its parts that the adapter targets.
class LoraLinear {
 public:
  LoraLinear(const ParameterScope& scope, const layers::Linear::Options& options,
             const std::optional<LoraConfig>& lora);

  Tensor operator()(Builder& graph, const Tensor& x, op::Activation activation = op::Activation::none) const;

 private:
  Tensor update(Builder& graph, const Tensor& x) const;

  std::string name_;
  layers::Linear linear_;
  std::vector<LoraPart> parts_;
  float scale_ = 0;
};

/// The rows of a frozen embedding or head that the adapter trains in full: those of train.lora.tokens.
class TrainedRows {
 public:
  TrainedRows(const ParameterScope& scope, const ParameterSpec& table, const std::optional<LoraConfig>& lora);

  /// Overwrites a dense table's own rows, so that it can be used as usual. A packed table holds zeros in
  /// their place, and they are added to its results. WeightSet::base sees them too.
  void copy_into_table(Builder& graph) const;
  /// Each also computes the rows' gradient, without one for the whole table.
  Tensor look_up(Builder& graph, const layers::Embedding& table, const Tensor& ids) const;
  layers::Head::TrainedRows of_head(Builder& graph) const;

 private:
  bool is_packed(Builder& graph) const { return graph.layout().at(table_.name).is_packed(); }
  Tensor one_hot(Builder& graph) const;

  ParameterSpec table_;
  std::vector<int64_t> tokens_;
  std::optional<ParameterSpec> rows_;
};

}  // namespace dew
