#include "objective/objective.h"

#include <cmath>
#include <utility>

#include "objective/graph_scorer.h"

namespace dew {

Tensor LossTerm::declare_scale(Builder& graph) const {
  return graph.options().training ? graph.fixed_input(scale_input(), DType::f32, {1, 1}) : Tensor{};
}

void LossTerm::defer(Builder& graph, const Tensor& values) {
  const int64_t rows = graph.info(values).example_rows;
  outputs = graph.output(values);
  scores.losses = graph.batch_input(losses_input(), DType::f32, {rows, 1});
  declare_scale(graph);
  graph.add_gradient(values, graph.batch_input(gradient_input(), DType::f32, {rows, values.cols}));
}

layers::Targets LossTerm::declare_targets(Builder& graph, DType dtype, int64_t length, int64_t width) const {
  return {.values = graph.batch_input(targets_input(), dtype, {length, width}),
          .weights = graph.batch_input(weights_input(), DType::f32, {length, 1}),
          .scale = declare_scale(graph)};
}

MicroBatch Objective::pack(Inputs& inputs, std::span<const Example> examples) const {
  const int64_t count = std::min(std::ssize(examples), inputs.batch_size());
  return {count, count, fill(inputs, examples.first(count))};
}

std::unique_ptr<Scorer> Objective::make_scorer(Weights& weights, int64_t batch) const {
  return std::make_unique<GraphScorer>(*this, weights, batch);
}

Metrics Objective::metrics(const Evaluation& evaluation) const {
  Metrics all;
  all.add("loss", evaluation.loss());
  all.add("perplexity", std::exp(evaluation.loss()));
  all.add("bits_per_byte", evaluation.bits_per_byte());
  all.add("accuracy", evaluation.accuracy());
  all.add_count("targets", evaluation.targets());
  return all;
}

bool Objective::can_rank_by(std::string_view metric) const {
  return metric == "loss" || metric == "perplexity" || metric == "bits_per_byte" || metric == "accuracy";
}

ParameterScope Objective::frozen_set(const std::string& name, FrozenModel model, Packing packing) {
  frozen_sets_[name] = std::move(model);
  return scope().frozen_set(name, std::move(packing));
}

}  // namespace dew
