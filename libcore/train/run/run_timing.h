#pragma once

#include "comm/ranks.h"
#include "train/config/config.h"

// How long a run will take. It is timed on a model with its first weights, which is then dropped: a base
// would take long to load, and is no slower.
namespace dew {

/// Where a config is timed.
struct TimingSite {
  const Mixture& data;
  Backend& backend;
  DType compute;
  Ranks& ranks;
};

/// In seconds.
struct Timings {
  double step = 0;
  double fastest_step = 0;    // which a busy machine disturbs less
  double scored_example = 0;  // with all ranks sharing the work
  double previews = 0;
};

/// Takes steps for about `seconds`, and at least two. A step of many passes is timed by its first. Refuses a
/// model that does not fit.
Timings time_steps(const TrainConfig& config, const TimingSite& site, double seconds);
/// The same, and then an evaluation and the previews.
Timings time_run(const TrainConfig& config, const TimingSite& site, double seconds);

/// From its first step to its final model, a run takes `once + steps * each_step` seconds.
struct RunCost {
  double once = 0;
  double each_step = 0;

  RunCost(const TrainConfig& config, const TimingSite& site, const Timings& timings);

 private:
  /// For work that is done at the end, and every so many steps unless that is 0.
  void add(double seconds, int64_t every);
};

}  // namespace dew
