#pragma once

#include "model/model_config.h"

namespace dew {

/// Which of a sequence's last hidden states make its vector.
enum class ItemPooling : uint8_t {
  mean,
  last,
  first,
  first_and_mean,  // a class token's beside the mean of the patches', as in DINOv2's classifier
};

/// From an item's vector to its logits: a linear map, after the dense layer that BERT calls its pooler.
class LabelHead {
 public:
  struct Options {
    ItemPooling pooling = ItemPooling::mean;
    op::Activation pooler = op::Activation::none;  // none for no such layer
    int64_t outputs = 0;                           // 0 for no linear map

    /// The keys `pooling` and `pooler` of a config's `objective`.
    static Options read(Settings& settings, const ModelConfig& model, int64_t outputs);
    int64_t vector_width(const ModelConfig& model) const {
      return (pooling == ItemPooling::first_and_mean ? 2 : 1) * model.width;
    }
  };

  LabelHead(const ParameterScope& scope, const ModelConfig& model, const Options& options);

  int64_t outputs() const { return options_.outputs; }
  /// What the linear map reads, in the compute type.
  Tensor hidden(Builder& graph, const Tensor& vectors) const;
  layers::Head head(Builder& graph) const { return linear_.value().head(graph); }
  /// With a derivative, and padded as the classes are.
  Tensor logits(Builder& graph, const Tensor& hidden) const { return linear_.value()(graph, hidden); }

 private:
  Options options_;
  std::optional<layers::Linear> pooler_, linear_;
};

ItemPooling read_item_pooling(Settings& settings, const ModelConfig& model);

}  // namespace dew
