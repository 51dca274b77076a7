#pragma once

#include "train/run/time_budget.h"

namespace dew {

struct AutoChoice {
  std::shared_ptr<Json> defaults;          // a config, under whatever the user set
  int64_t most_steps = kMaxTrainingSteps;  // more would only overfit
};

/// What `auto` trains in a budget of time, the same on every rank. It times larger and larger models for as
/// long as their predicted loss falls, and says what it chose.
///
/// `config_with` settles the user's config over some defaults.
AutoChoice choose_for_budget(const TimeBudget& budget, FunctionRef<TrainConfig(const Json&)> config_with);

}  // namespace dew
