#pragma once

#include "checkpoint/run_folder.h"
#include "comm/ranks.h"
#include "train/config/config.h"

// How long a run will take. It is timed on a model with its first weights, which is then dropped: a base
// would take long to load, and is no slower.
namespace dew {

/// All that a run is given besides its config.
struct RunSite {
  const Mixture& data;
  const RunFolder& run;
  Backend& backend;
  Ranks& ranks;

  /// In the precision that the run would take here.
  std::unique_ptr<Model> make_model(const TrainConfig& config, World world) const;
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
Timings time_steps(const TrainConfig& config, const RunSite& site, double seconds);
/// The same, and then an evaluation and the previews.
Timings time_run(const TrainConfig& config, const RunSite& site, double seconds);

/// The seconds of a run, from its first step to its final model.
struct RunCost {
  double once = 0;
  double each_step = 0;

  RunCost(const TrainConfig& config, const RunSite& site, const Timings& timings);
  double seconds(int64_t steps) const { return once + static_cast<double>(steps) * each_step; }

 private:
  /// For work that is done at the end, and every so many steps unless that is 0.
  void add(double seconds, int64_t every);
};

}  // namespace dew
