#pragma once

#include <string>

#include "train/step/step_graphs.h"

namespace dew {

/// The bytes that training takes on its back end, read from the memory plan.
struct MemoryNeeds {
  int64_t weights = 0;
  int64_t gradients = 0;
  int64_t optimizer = 0;
  int64_t average = 0;
  int64_t activations = 0;  // with sharding, also the weights and gradients that are gathered at one time

  int64_t total() const { return weights + gradients + optimizer + average + activations; }
  std::string describe() const;
};

MemoryNeeds memory_needs(const Objective& objective, const Weights& weights, const StepOptions& options);

/// The largest micro-batch that fits and is worth its memory, evened out over the batch. One must fit.
int64_t fit_micro_batch(const Objective& objective, const Weights& weights, StepOptions options,
                        int64_t batch);

}  // namespace dew
