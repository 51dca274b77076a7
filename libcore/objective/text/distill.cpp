#include "objective/text/distill.h"

#include <utility>

#include "base/error.h"

namespace dew {

DistillObjective::DistillObjective(const ModelConfig& model, Tokenizer tokenizer, int64_t window_context,
                                   const DistillConfig& config)
    : CausalObjective(model, std::move(tokenizer), window_context, config.isolate_documents),
      config_(config),
      teacher_(frozen_set("teacher", config.teacher, config.teacher_packing), config.teacher_model) {
  if (config.teacher_model.is_long(tokens_per_example())) use_bounds();
}

void DistillObjective::prepare(const Split& any) {
  CausalObjective::prepare(any);
  if (tokens_per_example() <= config_.teacher_model.context) return;
  throw UsageError(
      "objective.teacher has a context of {0}, and the run's windows hold {1} tokens; make {2} again with "
      "--context {0}",
      config_.teacher_model.context, tokens_per_example(), any.folder().string());
}

std::vector<LossTerm> DistillObjective::build(Builder& graph) const {
  if (!graph.options().training) return CausalObjective::build(graph);
  LossTerm hard = next_token();
  hard.weight = static_cast<float>(1 - config_.alpha);
  // The square keeps the gradient's size the same at any temperature.
  LossTerm soft{.name = "teacher",
                .weight = static_cast<float>(config_.alpha * config_.temperature * config_.temperature)};
  const Tokens tokens = declare_tokens(graph);
  const layers::Targets targets = hard.declare_targets(graph, DType::i32, tokens_per_example());

  // The teacher goes first, so that its activations are freed before the student's are kept.
  layers::SoftTargets teacher{.temperature = static_cast<float>(config_.temperature),
                              .scale = soft.declare_scale(graph)};
  graph.without_gradients(WeightSet::current, [&] {
    teacher.hidden = teacher_(graph, tokens.ids, tokens.attending);
    teacher.head = teacher_.head(graph);
  });
  const Tensor hidden = network()(graph, tokens.ids, tokens.attending);
  const layers::DistillationScores scores =
      layers::distillation(graph, hard.name, hidden, network().head(graph), targets, teacher);
  hard.scores = scores.cross_entropy;
  soft.scores = scores.divergence;
  return {hard, soft};
}

Tally DistillObjective::fill_example(Inputs& inputs, int64_t slot, std::span<const TokenId> ids,
                                     std::span<const float> weights) const {
  Tally tally = CausalObjective::fill_example(inputs, slot, ids, weights);
  tally.counts.push_back(tally.counts.front());  // both terms have the same targets
  return tally;
}

}  // namespace dew
