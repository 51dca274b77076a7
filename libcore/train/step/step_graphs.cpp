#include "train/step/step_graphs.h"

#include "base/arithmetic.h"
#include "train/step/moving_average.h"

namespace dew {
namespace {

/// A few numbers that persist across replays, in their own pool.
Tensor kept(Builder& graph, const std::string& name, int64_t size = 1) {
  return graph.pooled(name, {.pool = name, .pool_size = size, .shape = {1, size}});
}

Tensor running_sum(Builder& graph, const LossTerm& term) {
  return kept(graph, term.name + ".running_sum");
}

int64_t ops_to_compute(const Graph& graph, const Tensor& value) {
  int64_t count = 0;
  for (int64_t index = 0; index < std::ssize(graph.ops); ++index) {
    for_each_operand(graph.ops[index], [&](const Tensor& tensor, op::Access access) {
      if (access != op::Access::read && graph.owner_of(tensor) == graph.owner_of(value)) count = index + 1;
    });
  }
  return count;
}

}  // namespace

StepGraphs::StepGraphs(const Objective& objective, const Weights& weights, const StepOptions& options) {
  BuildOptions training = weights.options(options.micro_batch);
  training.training = true;
  training.recompute = options.recompute;
  Builder pass(weights.layout(), training);
  terms = objective.build(pass);
  for (const LossTerm& term : terms)
    pass.emit(op::Reduce{.x = term.scores.losses, .total = running_sum(pass, term)});
  micro_batch = pass.finish();
  if (const Tensor& outputs = terms.front().outputs) forward_ops = ops_to_compute(micro_batch, outputs);

  const ParameterLayout& held = weights.held();
  const Shards shards =
      shards_for(options.optimizer, held, options.mesh_of(weights).along(Mesh::Axis::replicas));
  if (shards.world().size > 1) {
    in_first_pass = weight_buckets(micro_batch, held, shards);
    in_last_micro_batch = gradient_buckets(micro_batch, held, shards);
    Transfer& masters = before_evaluation.emplace_back(Transfer{.kind = Transfer::Kind::broadcast});
    masters.add(pools::kWeights, shards.all_in({0, held.trainable_size()}));
    if (options.ema > 0) masters.add(pools::kAverage, shards.all_in({0, held.trainable_size()}));
  }
  if (options.world.size == 1)
    touched_rows =
        TouchedRows::find(micro_batch, weights.layout(), divide_up(options.batch, options.micro_batch));
  build_update_graph(weights, options, shards);
}

void StepGraphs::build_update_graph(const Weights& weights, const StepOptions& options,
                                    const Shards& shards) {
  Builder graph(weights.held(), weights.options(1));
  const Tensor squares = kept(graph, "gradient_squares");
  RowLists touched;
  for (const TouchedRows& rows : touched_rows) touched[rows.table()] = rows.declare(graph);
  build_gradient_squares(graph, shards, squares, touched);
  // So that all ranks agree on clipping the step, and on skipping it.
  std::vector<Transfer::Part> totals = {{graph.info(squares).pool, {{0, 1}}}};
  for (const LossTerm& term : terms) totals.push_back({graph.info(running_sum(graph, term)).pool, {{0, 1}}});
  in_update = all_reduce(graph.op_count(), totals, options.mesh_of(weights));

  const Tensor loss = graph.fixed_value("loss", DType::f32, {1, 1});
  graph.emit(op::Fill{.out = loss});
  for (const LossTerm& term : terms) {
    const Tensor sum = running_sum(graph, term);
    loss_sums.push_back(kept(graph, term.name + ".sum"));
    graph.emit(op::Copy{.x = sum, .out = loss_sums.back()});
    graph.emit(op::Reduce{.x = sum, .total = loss});
    graph.emit(op::Fill{.out = sum});
  }
  const auto scalars = [&](const char* name) {
    return graph.fixed_input(name, DType::f32, {1, op::StepScalars::kWidth});
  };
  check = kept(graph, "check", op::GradientCheck::kWidth);
  build_update(graph, options.optimizer, shards,
               {.scalars = scalars(kScalarsInput),
                .squares = squares,
                .loss = loss,
                .check = check,
                .touched = touched});
  if (options.ema > 0) build_average_update(graph, shards, scalars(kAverageScalarsInput), check);
  update = graph.finish();  // which drops none of these ops, so the counts hold
}

}  // namespace dew
