#include "graph/losses.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "graph/logits.h"

namespace dew::layers {
namespace {

/// Equal chunks, so that a tiny last one does not cost a whole pass over the head's weights.
int64_t chunk_rows(const BuildOptions& options, int64_t rows, int64_t classes) {
  const int64_t max_rows = std::max<int64_t>(1, options.chunk_bytes / (classes * size_of(options.compute)));
  const int64_t even = divide_up(rows, divide_up(rows, max_rows));
  return std::min(max_rows, round_up(even, 64));
}

/// Takes the current chunk's rows of a value.
using Slicer = FunctionRef<Tensor(const Tensor&)>;

/// Runs `head` and then `loss` on each chunk. With `backward`, the loss op has replaced the logits by their
/// gradient, which is passed on to the head and to `hidden`.
void run_in_chunks(Builder& graph, const std::string& name, const Tensor& hidden, const Head& head,
                   bool backward, FunctionRef<Op(const Tensor& logits, Slicer chunk)> loss) {
  const Tensor d_hidden = backward && graph.needs_gradient(hidden)
                              ? graph.value_like("d_" + graph.info(hidden).name, hidden)
                              : Tensor{};
  const int64_t step = chunk_rows(graph.options(), hidden.rows, head.weight.outputs);
  for (int64_t first = 0; first < hidden.rows; first += step) {
    const auto chunk = [&](const Tensor& whole) {
      return graph.slice(whole, first, std::min(step, hidden.rows - first));
    };
    const Logits logits(graph, name + ".logits", chunk(hidden), head, hidden.dtype);
    graph.emit(loss(logits.values(), chunk));
    if (backward) logits.backward(chunk(d_hidden));
  }
  if (d_hidden) graph.add_gradient(hidden, d_hidden);
}

Tensor new_column(Builder& graph, const std::string& name, const Tensor& rows) {
  return graph.value(name, rows, 1, DType::f32);
}

Scores new_scores(Builder& graph, const std::string& name, const Tensor& hidden) {
  return {.losses = new_column(graph, name + ".losses", hidden),
          .metrics = graph.options().training ? Tensor{} : new_column(graph, name + ".metrics", hidden)};
}

}  // namespace

Scores cross_entropy(Builder& graph, const std::string& name, const Tensor& hidden, const Head& head,
                     const Targets& targets) {
  const Scores scores = new_scores(graph, name, hidden);
  run_in_chunks(graph, name, hidden, head, graph.options().training,
                [&](const Tensor& logits, Slicer chunk) -> Op {
                  return op::CrossEntropy{.logits = logits,
                                          .targets = chunk(targets.values),
                                          .weights = chunk(targets.weights),
                                          .scale = targets.scale,
                                          .losses = chunk(scores.losses),
                                          .hits = chunk(scores.metrics),
                                          .classes = head.classes};
                });
  return scores;
}

Scores regression(Builder& graph, const std::string& name, const Tensor& hidden, const Head& head,
                  const Targets& targets, bool absolute) {
  const Scores scores = new_scores(graph, name, hidden);
  run_in_chunks(graph, name, hidden, head, graph.options().training,
                [&](const Tensor& estimates, Slicer chunk) -> Op {
                  return op::Regression{.estimates = estimates,
                                        .targets = chunk(targets.values),
                                        .weights = chunk(targets.weights),
                                        .scale = targets.scale,
                                        .losses = chunk(scores.losses),
                                        .distances = chunk(scores.metrics),
                                        .absolute = absolute};
                });
  return scores;
}

Scores sampled_softmax(Builder& graph, const std::string& name, const Tensor& hidden, const Embedding& head,
                       const Targets& targets, const Negatives& negatives) {
  const Scores scores = new_scores(graph, name, hidden);
  const Tensor target_rows = head(graph, targets.values);
  const Tensor d_target = new_column(graph, "d_" + name + ".target", hidden);
  const Head sampled{.weight = {.dense = head(graph, negatives.ids), .outputs = negatives.ids.rows}};
  run_in_chunks(graph, name, hidden, sampled, /*backward=*/true,
                [&](const Tensor& logits, Slicer chunk) -> Op {
                  return op::SampledSoftmax{.logits = logits,
                                            .hidden = chunk(hidden),
                                            .target_rows = chunk(target_rows),
                                            .targets = chunk(targets.values),
                                            .negatives = negatives.ids,
                                            .corrections = negatives.corrections,
                                            .weights = chunk(targets.weights),
                                            .scale = targets.scale,
                                            .losses = chunk(scores.losses),
                                            .d_target = chunk(d_target)};
                });
  // The target's logit is the dot product of these two.
  for (const auto& [factor, other] : {std::pair(hidden, target_rows), std::pair(target_rows, hidden)}) {
    const Tensor d_factor = graph.value_like("d_" + graph.info(factor).name, factor);
    graph.emit(op::Pool{.x = other, .weights = d_target, .out = d_factor});
    graph.add_gradient(factor, d_factor);
  }
  return scores;
}

Scores mixture_loss(Builder& graph, const std::string& name, const Tensor& parameters, const Targets& targets,
                    int64_t components, float lowest) {
  const Scores scores{.losses = new_column(graph, name + ".losses", parameters)};
  const Tensor gradient = graph.value_like("d_" + graph.info(parameters).name, parameters);
  graph.emit(op::Copy{.x = parameters, .out = gradient});
  graph.emit(op::LogisticMixture{.parameters = gradient,
                                 .targets = targets.values,
                                 .weights = targets.weights,
                                 .scale = targets.scale,
                                 .losses = scores.losses,
                                 .components = components,
                                 .lowest = lowest});
  graph.add_gradient(parameters, gradient);
  return scores;
}

Scores logistic_loss(Builder& graph, const std::string& name, const Tensor& logit, const Targets& targets) {
  // The cross-entropy of the two logits [0, logit], padded for GPU matmuls.
  constexpr std::array<float, 8> kTwoClasses = {0, 1};
  const Shape shape{std::ssize(kTwoClasses), 1};
  const WeightMatrix weight{.dense = graph.constant(name + ".classes", shape, kTwoClasses),
                            .outputs = shape.rows};
  return cross_entropy(graph, name, logit, {.weight = weight, .classes = 2}, targets);
}

Scores as_loss(Builder& graph, const std::string& name, const Tensor& losses, const Targets& targets) {
  const Scores scores{.losses = graph.value_like(name + ".losses", losses)};
  graph.emit(op::Pool{.x = losses, .weights = targets.weights, .out = scores.losses});
  if (!graph.needs_gradient(losses)) return scores;
  const Tensor d_losses = graph.value_like("d_" + graph.info(losses).name, losses);
  graph.emit(op::Matmul{.a = targets.weights, .b = targets.scale, .out = d_losses});
  graph.add_gradient(losses, d_losses);
  return scores;
}

DistillationScores distillation(Builder& graph, const std::string& name, const Tensor& hidden,
                                const Head& head, const Targets& targets, const SoftTargets& teacher) {
  const DistillationScores scores{new_scores(graph, name, hidden),
                                  new_scores(graph, name + ".divergence", hidden)};
  run_in_chunks(graph, name, hidden, head, /*backward=*/true, [&](const Tensor& logits, Slicer chunk) -> Op {
    const Logits wanted(graph, name + ".teacher_logits", chunk(teacher.hidden), teacher.head, logits.dtype);
    // Each loss replaces its logits by their gradient, so each needs its own.
    const Tensor copy = graph.value_like(name + ".logits", logits);
    graph.emit(op::Copy{.x = logits, .out = copy});
    graph.emit(op::KlDivergence{.logits = copy,
                                .teacher = wanted.values(),
                                .weights = chunk(targets.weights),
                                .scale = teacher.scale,
                                .losses = chunk(scores.divergence.losses),
                                .classes = std::min(head.classes, teacher.head.classes),
                                .temperature = teacher.temperature});
    graph.emit(op::CrossEntropy{.logits = logits,
                                .targets = chunk(targets.values),
                                .weights = chunk(targets.weights),
                                .scale = targets.scale,
                                .losses = chunk(scores.cross_entropy.losses),
                                .classes = head.classes});
    return op::Axpby{.x = logits, .y = copy, .out = logits};
  });
  return scores;
}

Tensor log_probabilities(Builder& graph, const std::string& name, const Tensor& hidden, const Head& head,
                         const Tensor& ids, const Tensor& weights) {
  const auto run = [&graph, name, hidden, head, ids](const Tensor& row_weights, const Tensor& scale) {
    const Tensor losses = new_column(graph, name, hidden);
    run_in_chunks(graph, name, hidden, head, /*backward=*/bool{scale},
                  [&](const Tensor& logits, Slicer chunk) -> Op {
                    return op::CrossEntropy{.logits = logits,
                                            .targets = chunk(ids),
                                            .weights = chunk(row_weights),
                                            .scale = scale,
                                            .losses = chunk(losses),
                                            .classes = head.classes};
                  });
    return losses;
  };
  const Tensor losses = run(weights, {});
  // The upstream gradient is known only later, so the loss runs again with each row's weight multiplied by
  // it.
  graph.set_backward(losses, [&graph, name, weights, run](const Tensor& d_losses) {
    const Tensor scaled = graph.value_like("d_" + name + ".weights", weights);
    graph.emit(op::Pool{.x = d_losses, .weights = weights, .out = scaled});
    run(scaled, graph.constant("one", {1, 1}, std::array{1.F}));
  });
  return scale(graph, losses, -1);
}

}  // namespace dew::layers
