#pragma once

#include <vector>

#include "model/weights.h"
#include "objective/objective.h"
#include "train/distributed/transfers.h"
#include "train/step/optimizer.h"

namespace dew {

struct StepOptions {
  OptimizerConfig optimizer;
  int64_t micro_batch = 1;
  bool recompute = false;
  uint64_t seed = 0;
  double ema = 0;  // the decay of the weights' moving average; 0 for none
  World world;
  int64_t batch = 0;  // the examples of a whole step, if that is known

  Mesh mesh_of(const Weights& weights) const { return {world, weights.shard_group().size}; }
};

/// The two graphs of a training step. Building them allocates nothing on the back end.
struct StepGraphs {
  static constexpr auto kScalarsInput = "scalars";
  static constexpr auto kAverageScalarsInput = "average_scalars";

  StepGraphs(const Objective& objective, const Weights& weights, const StepOptions& options);

  Graph micro_batch;  // forward and backward: adds to the gradients and to the sums of losses
  Graph update;       // clips, changes the weights, and clears the gradients and the sums
  std::vector<LossTerm> terms;
  int64_t forward_ops = 0;  // those of `micro_batch` that compute the first term's outputs, if it has any
  /// Inputs of `update`. Empty for several ranks, since none knows which rows the others looked up.
  std::vector<TouchedRows> touched_rows;

  // Empty unless the weights have several replicas.
  std::vector<Transfer> in_first_pass;  // after an update
  std::vector<Transfer> in_last_micro_batch;
  std::vector<Transfer> before_evaluation;  // the masters and their average, in place of in_first_pass

  std::vector<Transfer> in_update;  // empty for a single rank

  // Values of `update` that describe the last step.
  std::vector<Tensor> loss_sums;  // of each term
  Tensor check;

 private:
  void build_update_graph(const Weights& weights, const StepOptions& options, const Shards& shards);
};

}  // namespace dew
