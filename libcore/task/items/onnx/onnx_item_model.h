#pragma once

#include "infer/items/item_model.h"
#include "interop/model_source.h"
#include "interop/onnx/onnx_builder.h"
#include "model/label_head.h"

namespace dew {

/// A model of items, while it is written as ONNX.
struct OnnxItemModel {
  using GraphInputs = std::map<std::string, OnnxValue>;

  /// A forward graph over the model's weights, whose one output `build` gives.
  std::pair<Graph, Tensor> build(FunctionRef<Tensor(Builder&)> build) const;
  /// Writes that graph for `batch` examples.
  OnnxValue write(const std::pair<Graph, Tensor>& graph, const OnnxValue& batch, GraphInputs inputs);

  ItemModel model;
  HostView weights = model.weights.view();
  OnnxBuilder onnx;
};

/// Each declares the file's inputs, describes them in `about`, and returns the items' vectors:
/// [batch, any].
OnnxValue write_text_vectors(OnnxItemModel& items, const ModelSource& trunk,
                             std::optional<ItemPooling> classifier_pooling, Json& about);
OnnxValue write_image_vectors(OnnxItemModel& items, ItemPooling pooling, Json& about);

}  // namespace dew
