#pragma once

#include <span>
#include <string>
#include <vector>

#include "comm/ranks.h"
#include "train/step/profile.h"
#include "train/step/step_graphs.h"

namespace dew {

struct StepResult {
  double loss = 0;
  double gradient_norm = 0;  // before clipping
  /// How many of the latest steps were skipped, because the first of them was not finite.
  int64_t skipped = 0;
};

/// Takes optimiser steps, together with the other ranks' learners. Several ranks need a DeviceMesh. Its
/// arguments must outlive it.
class Learner {
 public:
  Learner(const Objective& objective, Weights& weights, const StepOptions& options,
          Ranks& ranks = Ranks::alone(), Profile* profile = nullptr);

  /// Accumulates the batch's gradient, one micro-batch at a time. `step` seeds dropout. `batch` is this
  /// rank's share, which starts at index `first` of the global batch; the tally is global. Neither this nor
  /// update() waits for the back end.
  Tally accumulate(int64_t step, std::span<const Example> batch, int64_t first = 0);

  /// Applies and clears the gradients. Steps count from 1.
  void update(int64_t step, double rate_scale);

  /// After an update, a replica's masters and average are current only where it updated them. This brings it
  /// the rest, for graphs other than the learner's.
  void share_weights();

  /// Of the last update; waits for it.
  StepResult result();

  /// Repeats a skipped step op by op, and names the first value that is not finite. It overwrites the
  /// gradients.
  std::string first_bad_value(int64_t step, std::span<const Example> batch, int64_t first = 0);

  /// Of the forward and backward passes over an example of the last step, recomputation included.
  double flops_per_example() const;

  const StepOptions& options() const { return options_; }

 private:
  struct Pass {
    int64_t examples = 0;
    int64_t slots = 0;  // 0 for one that only takes part in the transfers of sharded weights
    int64_t first = 0;  // the place of its first example in the whole batch
  };

  void run(int64_t step, Executor& executor, const Inputs& inputs, int64_t batch_size, Range range,
           std::span<const Transfer> transfers = {});
  void run_pass(int64_t step, size_t index, Range range, std::span<const Transfer> afterwards = {});
  void fill(int64_t step, std::span<const Example> batch, int64_t first);
  /// Runs a micro-batch as far as the outputs that the loss reads, and keeps those.
  void run_forward(int64_t step, size_t index);
  /// For a loss that spans the batch. The first micro-batch runs last, so its backward pass can follow.
  void share_outputs(int64_t step);
  /// Returns the op at which the micro-batch goes on.
  int64_t run_output_loss(int64_t step, size_t index);

  const Objective& objective_;
  Weights& weights_;
  StepOptions options_;
  Ranks& ranks_;
  Profile* profile_;
  StepGraphs graphs_;  // its graphs are moved into the executors
  Executor pass_;
  Executor update_;
  std::vector<Inputs> micro_batches_;
  std::vector<Pass> passes_;  // one for each of those
  std::unique_ptr<OutputLoss> output_loss_;
  std::vector<float> outputs_;
  Inputs update_inputs_;
  Tally tally_;
  bool has_unsent_weights_ = false;  // those that the pass reads
  bool has_unsent_masters_ = false;
};

}  // namespace dew
