#include "train/run/time_budget.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/counted.h"
#include "base/units.h"
#include "train/batch_order.h"
#include "train/distributed/device_mesh.h"
#include "train/eval/suites.h"
#include "train/run/experiment.h"
#include "train/run/run_plan.h"
#include "train/run/snapshot.h"
#include "train/step/learner.h"

namespace dew {
namespace {

/// The rest is a margin, since a machine's speed varies.
constexpr double kShareToPlan = 0.96;
constexpr double kShareToTime = 0.04;
constexpr double kMaxSecondsToTime = 20;
/// Of reading or writing a checkpoint, which zstd bounds.
constexpr double kBytesPerSecond = 250e6;
constexpr double kMostSteps = 1e9;

/// In seconds.
struct Timings {
  double step = 0;
  double scored_example = 0;  // with all ranks sharing the work
  double previews = 0;
};

/// A model of the config with its first weights. A base would take long to load, and is no slower.
class TimingTrial {
 public:
  TimingTrial(const TimeBudget& budget, const TrainConfig& config, DType compute)
      : budget_(budget),
        config_(config),
        model_(config.make_model(budget.data, budget.backend, compute, budget.ranks.world())),
        mesh_(budget.ranks, model_->weights()),
        pass_(plan_passes(config, model_->weights(), config.train.micro_batch, budget.ranks)),
        suites_(config, budget.data, *model_) {}

  Timings measure() {
    model_->weights().initialize(config_.train.seed);
    fake_base_outputs();
    Learner learner(*config_.objective, model_->weights(), config_.step_options(pass_, budget_.ranks.world()),
                    budget_.ranks);
    Timings timings{.step = time_steps(learner)};
    learner.share_weights();
    timings.scored_example = time_scoring();
    if (!config_.eval.has_previews) return timings;
    const Stopwatch clock;
    model_->previews({config_.eval.prompts, config_.eval.preview_tokens, budget_.data.main(), [] {}});
    timings.previews = clock.seconds();
    return timings;
  }

 private:
  void fake_base_outputs() const {
    BaseOutputs* outputs = config_.objective->base_outputs();
    if (outputs == nullptr) return;
    Builder graph(model_->weights().layout(), model_->weights().options(1));
    const int64_t width = config_.objective->build(graph).front().outputs.size();
    const auto fake = [&](const Split& split) {
      outputs->by_split[&split].resize(config_.objective->examples(split) * width);
    };
    for (const Mixture::Part& part : budget_.data.parts()) fake(part.dataset->split("train"));
    if (!suites_.all().empty()) fake(*suites_.all().front().parts.front().split);
  }

  /// The first steps allocate memory and capture graphs, so they count only where no time is left for more.
  double time_steps(Learner& learner) const {
    const BatchOrder batches(config_, budget_.data, budget_.ranks.world());
    const double enough = std::min(kShareToTime * budget_.seconds, kMaxSecondsToTime);
    std::vector<double> ends = {0};
    const Stopwatch clock;
    for (int64_t step = 1; budget_.ranks.lead_decides([&] { return step <= 2 || ends.back() < enough; });
         ++step) {
      learner.accumulate(step, batches.at(step), batches.first());
      learner.update(step, /*rate_scale=*/0);
      learner.result();
      ends.push_back(clock.seconds());
    }
    const size_t warm = std::min<size_t>(2, ends.size() - 2);
    return (ends.back() - ends[warm]) / static_cast<double>(ends.size() - 1 - warm);
  }

  double time_scoring() const {
    if (suites_.all().empty()) return 0;
    const Split& split = *suites_.all().front().parts.front().split;
    Evaluator evaluator(*config_.objective, model_->weights(), pass_.micro_batch);
    const int64_t count = evaluator.count(split, 2 * pass_.micro_batch);
    Stopwatch clock;
    for (int round = 0; round < 2; ++round) {
      clock.restart();
      evaluator.evaluate(
          split, [](int64_t /*examples*/) {}, count);
    }
    return clock.seconds() / static_cast<double>(std::max<int64_t>(count, 1) * budget_.ranks.count());
  }

  const TimeBudget& budget_;
  const TrainConfig& config_;
  std::unique_ptr<Model> model_;
  DeviceMesh mesh_;
  PassPlan pass_;
  Suites suites_;
};

/// A run takes `once + steps * each_step` seconds.
struct Cost {
  double once = 0;
  double each_step = 0;

  /// For work that is done at the end, and every so many steps unless that is 0.
  void add(double seconds, int64_t every) {
    once += every > 0 ? seconds / 2 : seconds;
    if (every > 0) each_step += seconds / static_cast<double>(every);
  }
};

Cost cost_of(const TimeBudget& budget, const TrainConfig& config, DType compute, const Timings& timings) {
  const Objective& objective = *config.objective;
  const std::unique_ptr<Model> model =
      config.make_model(budget.data, budget.backend, compute, budget.ranks.world());
  Cost cost{.each_step = timings.step};
  const auto scoring = [&](int64_t examples) {
    return static_cast<double>(examples) * timings.scored_example;
  };
  const Suites suites(config, budget.data, *model);
  for (const Suite& suite : suites.all()) {
    for (const Suite::Part& part : suite.parts) {
      const int64_t all = objective.scored_examples(*part.split);
      const int64_t sampled = suite.windows > 0 ? std::min(suite.windows, all) : all;
      cost.add(scoring(sampled), suite.every);
      if (config.train.init_from) cost.once += scoring(sampled);
      if (suite.is_scored_whole_at_end() && sampled < all) cost.once += scoring(all);
    }
  }
  cost.add(timings.previews, config.eval.every);
  if (config.objective->base_outputs() != nullptr) {
    // A forward pass over all the data, at a third of training's cost.
    for (const int64_t examples : config.examples(budget.data))
      cost.once += static_cast<double>(examples) * timings.step / static_cast<double>(3 * config.train.batch);
  }
  const ParameterLayout& layout = model->weights().layout();
  const int64_t models = config.train.init_from ? 2 : 1;  // the base is read, and the final one written
  cost.once += static_cast<double>(Snapshot::size_of(layout, config).bytes +
                                   models * layout.count() * size_of(DType::f32)) /
               kBytesPerSecond;
  return cost;
}

int64_t recorded_steps(const TimeBudget& budget, const Experiment& saved) {
  const std::optional<double> recorded = saved.time_budget();
  const Json steps = saved.config()["train"].value("steps", Json());
  if (recorded == budget.seconds && steps.is_number_integer()) return steps;
  throw UsageError(
      "--budget: {} began with {}, and its schedule follows from that; {}, or change its length with --set "
      "train.steps=N in its place",
      budget.run.path().string(), recorded ? "--budget " + format_duration(*recorded) : "no --budget",
      recorded ? "give the same" : "drop it");
}

}  // namespace

int64_t steps_within(const TimeBudget& budget, FunctionRef<TrainConfig(std::optional<int64_t>)> config_for) {
  if (const std::optional<Experiment> saved = Experiment::open_if_saved(budget.run))
    return recorded_steps(budget, *saved);
  const TrainConfig own = config_for(std::nullopt);
  const DType compute = choose_precision(own, budget.backend.traits(), budget.run, budget.ranks);
  const Timings timings = TimingTrial(budget, own, compute).measure();
  const auto steps_with = [&](const TrainConfig& config) {
    const Cost cost = cost_of(budget, config, compute, timings);
    const double spent = budget.clock.seconds() + cost.once;
    const double mine =
        std::min(std::floor((kShareToPlan * budget.seconds - spent) / cost.each_step), kMostSteps);
    const int64_t steps = budget.ranks.least(static_cast<int64_t>(mine));
    if (steps >= 1) return steps;
    throw UsageError(
        "--budget: starting, one step, validating and saving take about {}; give more time, or choose a "
        "smaller model",
        format_duration(spent + cost.each_step));
  };
  const int64_t steps = steps_with(config_for(steps_with(own)));
  console::note("a step takes {:.3g} s, so {} end within {}", timings.step, counted(steps, "step"),
                format_duration(budget.seconds));
  return steps;
}

}  // namespace dew
