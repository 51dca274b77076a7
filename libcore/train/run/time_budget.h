#pragma once

#include "base/stopwatch.h"
#include "train/run/run_timing.h"

namespace dew {

struct TimeBudget {
  double seconds = 0;
  const Stopwatch& clock;  // that started with the job
  const RunSite& site;
  int64_t most_steps = kMaxTrainingSteps;
};

struct TimedSteps {
  int64_t steps = 0;
  std::optional<double> seconds;  // that they should take; unknown for a resumed run
};

/// The number of steps with which a run ends within its budget, the same on every rank. For a new run it
/// times a few steps and evaluations of a model that is then dropped. A resumed run keeps its number.
///
/// `config_for` settles the config for a number of steps, or for its own. Defaults such as eval.every follow
/// from it.
TimedSteps steps_within(const TimeBudget& budget,
                        FunctionRef<TrainConfig(std::optional<int64_t>)> config_for);

}  // namespace dew
