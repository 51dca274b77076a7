#pragma once

#include <optional>

#include "checkpoint/run_folder.h"
#include "comm/ranks.h"
#include "train/config/config.h"
#include "train/step/memory_needs.h"

// What follows from a config and a device, before any memory is taken.
namespace dew {

/// What the run has had on this kind of device, so that it keeps its rounding. For a new run it is
/// train.precision, or else bf16 where that is faster on every rank and can see the updates.
DType choose_precision(const TrainConfig& config, const BackendTraits& device, const RunFolder& run,
                       Ranks& ranks);

/// The micro-batch is `wanted`, or else the largest that fits on every rank; see fit_micro_batch(). Unless
/// the config decides, blocks are recomputed where the smallest pass would otherwise take too much. Refuses a
/// run that does not fit, and a batch that leaves a rank with nothing.
PassPlan plan_passes(const TrainConfig& config, const Weights& weights, std::optional<int64_t> wanted,
                     Ranks& ranks);

/// How many epochs the run makes over each dataset's training split.
std::vector<double> epochs_of(const TrainConfig& config, const Mixture& data);

}  // namespace dew
