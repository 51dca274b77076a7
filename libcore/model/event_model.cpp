#include "model/event_model.h"

#include <algorithm>
#include <cmath>

namespace dew {
namespace {

using LinearOrTable = std::variant<layers::Linear, layers::Embedding>;

float inverse_root(int64_t count) {
  return 1 / std::sqrt(static_cast<float>(count));
}

LinearOrTable head_weights(const ParameterScope& model, const ModelConfig& config,
                           const EventShape::Target& target, const EventEmbedding& inputs) {
  const ParameterScope scope = target.scope_in(model);
  if (target.is_tied) return inputs.table(target.column);
  if (target.is_large) {
    return layers::Embedding(scope / "labels", {.shape = {target.classes, config.width},
                                                .deviation = config.head_deviation(),
                                                .per_class = true,
                                                .role = Role::sparse_embedding});
  }
  if (target.components == 0) return output_layer(scope / "head", config, target.outputs());
  // Components that start equal would stay equal.
  return layers::Linear(scope / "mixture", {.inputs = config.width,
                                            .outputs = target.outputs(),
                                            .deviation = config.head_deviation(),
                                            .bias = true,
                                            .bias_deviation = 1,
                                            .role = Role::head,
                                            .per_class = true});
}

LinearOrTable given_weights(const ParameterScope& parent, int64_t width, const EventField& given,
                            float deviation) {
  // Under that column's name, so that a fine-tune with other targets does not take it for another's.
  const ParameterScope scope = parent / std::to_string(given.column);
  if (given.classes > 0)
    return layers::Embedding(
        scope, {.shape = {given.classes, width}, .deviation = deviation, .role = given.table_role()});
  return layers::Linear(
      scope,
      {.inputs = real_feature_count(1), .outputs = width, .deviation = deviation, .role = Role::embedding});
}

}  // namespace

int64_t EventShape::real_features() const {
  return real_feature_count(std::ranges::count(inputs, 0, &EventField::classes));
}

TargetHead::TargetHead(const ParameterScope& scope, const ModelConfig& config,
                       const EventShape::Target& target, const EventEmbedding& inputs)
    : weights_(head_weights(scope, config, target, inputs)) {
  // A table has the size and the learning rate of an embedding, which can be too large for logits.
  if ((target.is_tied || target.is_large) && config.has_unit_embeddings())
    input_scale_ = inverse_root(config.width);
}

layers::Head TargetHead::head(Builder& graph) const {
  return std::visit([&](const auto& weights) { return weights.head(graph); }, weights_);
}

TargetCondition::TargetCondition(const ParameterScope& scope, const ModelConfig& config,
                                 const EventShape& shape, size_t target)
    : given_(given_weights(scope / "given", config.width,
                           shape.targets[shape.targets[target].follows.value()],
                           inverse_root(std::ssize(shape.targets)))),
      up_(scope / "up",
          {.inputs = config.width, .outputs = config.width, .deviation = inverse_root(config.width)}),
      down_(scope / "down", {.inputs = config.width, .outputs = config.width}) {}

Tensor TargetCondition::add_given(Builder& graph, const Tensor& sum, const Tensor& given) const {
  if (const auto* table = std::get_if<layers::Embedding>(&given_)) return (*table)(graph, given, sum);
  return std::get<layers::Linear>(given_)(graph, layers::cast(graph, given, sum.dtype), op::Activation::none,
                                          sum);
}

Tensor TargetCondition::state(Builder& graph, const Tensor& sum) const {
  return down_(graph, up_(graph, sum, op::Activation::gelu), op::Activation::none, sum);
}

EventTransformer::EventTransformer(const ParameterScope& scope, const ModelConfig& config,
                                   const EventShape& shape)
    : transformer_(scope, config), embedding_(scope, config, shape.inputs, shape.real_features()) {
  for (size_t index = 0; const EventShape::Target& target : shape.targets) {
    heads_.emplace_back(scope, config, target, embedding_);
    if (target.follows) {
      conditions_.try_emplace(index, scope / TargetCondition::kScope / std::to_string(target.column), config,
                              shape, index);
    }
    ++index;
  }
}

}  // namespace dew
