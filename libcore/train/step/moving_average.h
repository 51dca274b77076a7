#pragma once

#include <string>

#include "graph/executor.h"
#include "model/weights.h"
#include "train/distributed/shards.h"

// An exponential moving average of the trainable weights, for evaluation and sampling.
namespace dew {

/// The weight of `step` in the average. It starts high, so that the initial weights are soon forgotten, and
/// falls to 1 - decay.
double average_rate(double decay, int64_t step);

/// Moves this rank's shards of the average towards the weights by the rate_scale of `scalars`, unless `check`
/// skips the step.
void build_average_update(Builder& graph, const Shards& shards, const Tensor& scalars, const Tensor& check);

/// Sets the average to the weights.
void start_average(Weights& weights);

/// Lets graphs that were built on the weights run on their average. The weights must outlive it.
class AverageSwap {
 public:
  explicit AverageSwap(Weights& weights);

  /// Calls `work` with the two swapped, and swaps them back even if it throws.
  void during(FunctionRef<void()> work);

 private:
  Executor exchange_;
  Inputs nothing_;
};

}  // namespace dew
