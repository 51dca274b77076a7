#include "model/label_head.h"

#include "io/json/settings.h"
#include "model/transformer.h"

namespace dew {

ItemPooling read_item_pooling(Settings& settings, const ModelConfig& model) {
  using enum ItemPooling;
  if (model.class_token)
    return settings.choice<ItemPooling>("pooling", "first",
                                        {{"first", first}, {"first_and_mean", first_and_mean}});
  if (model.grid) return mean;
  return settings.choice<ItemPooling>("pooling", "mean", {{"mean", mean}, {"last", last}, {"first", first}});
}

LabelHead::Options LabelHead::Options::read(Settings& settings, const ModelConfig& model, int64_t outputs) {
  using enum op::Activation;
  Options options{.pooling = read_item_pooling(settings, model), .outputs = outputs};
  if (settings.has("pooler"))
    options.pooler =
        settings.choice<op::Activation>("pooler", "none", {{"none", none}, {"tanh", tanh}, {"relu", relu}});
  return options;
}

LabelHead::LabelHead(const ParameterScope& scope, const ModelConfig& model, const Options& options)
    : options_(options) {
  ModelConfig reader = model;
  reader.width = options.vector_width(model);
  if (options.pooler != op::Activation::none) {
    pooler_ = layers::Linear(scope / "pooler", {.inputs = reader.width,
                                                .outputs = reader.width,
                                                .deviation = kGpt2Deviation,
                                                .bias = true,
                                                .role = Role::head});
  }
  if (options.outputs > 0) linear_ = output_layer(scope / "label_head", reader, options.outputs);
}

Tensor LabelHead::hidden(Builder& graph, const Tensor& vectors) const {
  const Tensor x = layers::cast(graph, vectors, graph.options().compute);
  return pooler_ ? (*pooler_)(graph, x, options_.pooler) : x;
}

}  // namespace dew
