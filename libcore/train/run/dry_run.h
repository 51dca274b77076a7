#pragma once

#include "backend/backend.h"
#include "checkpoint/run_folder.h"
#include "comm/ranks.h"
#include "train/config/config.h"

namespace dew {

/// Prints the resolved config and the run's estimated cost, and writes nothing. As text, the estimates are
/// comments, so the output is itself a config. It then refuses what a real start would refuse, damaged data
/// aside.
void dry_run(const TrainConfig& config, const Mixture& data, const RunFolder& run, Backend& backend,
             Ranks& ranks, bool as_json);

}  // namespace dew
