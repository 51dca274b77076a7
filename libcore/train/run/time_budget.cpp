#include "train/run/time_budget.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/counted.h"
#include "base/units.h"
#include "train/run/experiment.h"

namespace dew {
namespace {

/// The rest is a margin, since a machine's speed varies.
constexpr double kShareToPlan = 0.96;
constexpr double kShareToTime = 0.04;
constexpr double kMaxSecondsToTime = 20;

int64_t recorded_steps(const TimeBudget& budget, const Experiment& saved) {
  const std::optional<double> recorded = saved.time_budget();
  const Json steps = saved.config()["train"].value("steps", Json());
  if (recorded == budget.seconds && steps.is_number_integer()) return steps;
  throw UsageError(
      "--budget: the schedule of {} follows from {}; drop it, and to change the run's length give --set "
      "train.steps=N",
      budget.site.run.path().string(),
      recorded ? "--budget " + format_duration(*recorded) : "a set length, with no --budget");
}

}  // namespace

TimedSteps steps_within(const TimeBudget& budget,
                        FunctionRef<TrainConfig(std::optional<int64_t>)> config_for) {
  const RunSite& site = budget.site;
  if (const std::optional<Experiment> saved = Experiment::open_if_saved(site.run))
    return {recorded_steps(budget, *saved), std::nullopt};
  const TrainConfig own = config_for(std::nullopt);
  const Timings timings = time_run(own, site, std::min(kShareToTime * budget.seconds, kMaxSecondsToTime));
  const auto steps_with = [&](const TrainConfig& config) {
    const RunCost cost(config, site, timings);
    const double spent = budget.clock.seconds() + cost.once;
    const double mine = std::min(std::floor((kShareToPlan * budget.seconds - spent) / cost.each_step),
                                 static_cast<double>(budget.most_steps));
    const int64_t steps = site.ranks.least(static_cast<int64_t>(mine));
    if (steps >= 1) return TimedSteps{steps, cost.seconds(steps)};
    throw UsageError(
        "--budget: starting, one step, validating and saving take about {}; give more time, or choose a "
        "smaller model",
        format_duration(spent + cost.each_step));
  };
  const TimedSteps plan = steps_with(config_for(steps_with(own).steps));
  console::note("a step takes {:.3g} s, so {} end within {}", timings.step, counted(plan.steps, "step"),
                format_duration(budget.seconds));
  return plan;
}

}  // namespace dew
