#pragma once

#include "train/run/run_timing.h"

namespace dew {

/// Prints the resolved config and the run's estimated cost, and writes nothing. As text, the estimates are
/// comments, so the output is itself a config. It then refuses what a real start would refuse, damaged data
/// aside. `seconds` is the run's time, if that has been measured already.
void dry_run(const TrainConfig& config, const RunSite& site, std::optional<double> seconds, bool as_json);

}  // namespace dew
