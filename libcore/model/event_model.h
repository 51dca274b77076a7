#pragma once

#include <variant>
#include <vector>

#include "model/event_embedding.h"

namespace dew {

/// The columns that a model of events reads and predicts.
struct EventShape {
  struct Target : EventField {
    int64_t components = 0;  // of a real's mixture; 0 for a point estimate
    /// In a joint model, the target that is drawn just before it. It sees that one, and all that one sees.
    std::optional<size_t> follows;

    /// Of its head: logits, the parameters of op::LogisticMixture, or the estimate.
    int64_t outputs() const { return classes > 0 ? classes : std::max<int64_t>(3 * components, 1); }
  };
  std::vector<EventField> inputs;
  std::vector<Target> targets;

  int64_t real_features() const;
};

/// The map from a state to one target's outputs.
class TargetHead {
 public:
  TargetHead(const ParameterScope& scope, const ModelConfig& config, const EventShape::Target& target,
             const EventEmbedding& inputs);

  /// What the head reads in place of `state`.
  Tensor input(Builder& graph, const Tensor& state) const {
    return layers::scale(graph, state, input_scale_);
  }
  layers::Head head(Builder& graph) const;
  /// Of a tied or large column.
  const layers::Embedding& table() const { return std::get<layers::Embedding>(weights_); }
  /// Of any other.
  const layers::Linear& linear() const { return std::get<layers::Linear>(weights_); }

 private:
  std::variant<layers::Linear, layers::Embedding> weights_;
  float input_scale_ = 1;
};

/// How a target of a joint model sees the ones before it in its event. A running sum starts as the hidden
/// state, and gains an embedding of each target in turn.
class TargetCondition {
 public:
  /// The start of its parameters' names.
  static constexpr auto kScope = "joint";

  TargetCondition(const ParameterScope& scope, const ModelConfig& config, const EventShape& shape,
                  size_t target);

  /// Adds the target that this one follows: i32 [rows, 1] of ids, or f32 [rows, real_feature_count(1)].
  Tensor add_given(Builder& graph, const Tensor& sum, const Tensor& given) const;
  /// What this target's head reads.
  Tensor state(Builder& graph, const Tensor& sum) const;

 private:
  std::variant<layers::Linear, layers::Embedding> given_;
  layers::Linear up_;
  layers::Linear down_;
};

class EventTransformer {
 public:
  EventTransformer(const ParameterScope& scope, const ModelConfig& config, const EventShape& shape);

  /// The normalised last hidden states, [rows, width]. See EventEmbedding for the inputs.
  Tensor operator()(Builder& graph, std::span<const Tensor> ids, const Tensor& reals,
                    const AttentionInputs& inputs) const {
    return transformer_(graph, embedding_(graph, ids, reals), inputs);
  }
  /// On the hidden state, it gives the target's marginal distribution.
  const TargetHead& head(size_t target) const { return heads_[target]; }
  /// Of a target that follows another.
  const TargetCondition& condition(size_t target) const { return conditions_.at(target); }

 private:
  Transformer transformer_;
  EventEmbedding embedding_;
  std::vector<TargetHead> heads_;
  std::map<size_t, TargetCondition> conditions_;
};

}  // namespace dew
