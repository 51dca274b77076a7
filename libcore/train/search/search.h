#pragma once

#include <string>
#include <vector>

#include "train/config/sweep.h"
#include "train/trainer.h"

namespace dew {

struct Search {
  const Sweep& sweep;
  Path folder;
  std::string identity;  // see TrialStore
  Ranks& ranks;
  /// Settles a trial's config. The overrides give its values.
  FunctionRef<TrainConfig(const std::vector<std::string>&, const RunFolder&)> config_for;
  /// The job that would train it, to which the search adds its own parts.
  FunctionRef<TrainingJob(const TrainConfig&, const RunFolder&)> job_for;
};

/// Trains trials as one of the search's workers, until none is left to take. Returns `done`, or
/// `stopped_early` after a signal or at the time limit.
ExitStatus search(const Search& search);

}  // namespace dew
