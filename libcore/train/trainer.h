#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "base/error.h"
#include "checkpoint/run_folder.h"
#include "comm/ranks.h"
#include "train/config/config.h"
#include "train/run/stop_request.h"
#include "train/step/profile.h"

namespace dew {

struct RunState;

struct TrainingJob {
  const TrainConfig& config;
  const Mixture& data;
  RunFolder run;
  Backend& backend;
  const std::vector<std::string>& command_line;
  std::optional<ProfileRequest> profile;
  StopRequest* stop = nullptr;
  Ranks& ranks = Ranks::alone();
  std::optional<int64_t> trial;       // of a sweep
  std::optional<double> time_budget;  // in seconds, if that set the steps
  /// Every rank calls it. Unless the run has ended anyway, it stops for any reason that this returns.
  std::function<std::string(const RunState&)> after_evaluation;
};

/// Starts the run, continues it from its newest intact checkpoint, or finds it finished and changes nothing.
/// Returns `done`, or `stopped_early`.
ExitStatus train(const TrainingJob& job);

}  // namespace dew
