#include "train/run/run_timing.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "base/stopwatch.h"
#include "train/batch_order.h"
#include "train/distributed/device_mesh.h"
#include "train/eval/suites.h"
#include "train/run/run_plan.h"
#include "train/run/snapshot.h"
#include "train/step/learner.h"

namespace dew {
namespace {

/// Of reading or writing a checkpoint, which zstd bounds.
constexpr double kBytesPerSecond = 250e6;

class TimingTrial {
 public:
  TimingTrial(const TrainConfig& config, const RunSite& site)
      : site_(site),
        config_(config),
        model_(site.make_model(config, site.ranks.world())),
        mesh_(site.ranks, model_->weights()),
        pass_(plan_passes(config, model_->weights(), config.train.micro_batch, site.ranks)),
        suites_(config, site.data, *model_) {
    model_->weights().initialize(config.train.seed);
    fake_base_outputs();
  }

  /// The first steps allocate memory and capture graphs, so they count only where no time is left for more.
  Timings time_steps(double seconds) const {
    Learner learner(*config_.objective, model_->weights(), config_.step_options(pass_, site_.ranks.world()),
                    site_.ranks);
    const BatchOrder batches(config_, site_.data, site_.ranks.world());
    std::vector<double> steps;
    const Stopwatch clock;
    while (site_.ranks.lead_decides([&] { return steps.size() < 2 || clock.seconds() < seconds; }))
      steps.push_back(time_step(learner, batches, std::ssize(steps) + 1));
    learner.share_weights();
    steps.erase(steps.begin(), steps.begin() + std::min<int64_t>(2, std::ssize(steps) - 1));
    return {.step = std::reduce(steps.begin(), steps.end()) / static_cast<double>(steps.size()),
            .fastest_step = std::ranges::min(steps)};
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
    return clock.seconds() / static_cast<double>(std::max<int64_t>(count, 1) * site_.ranks.count());
  }

  double time_previews() const {
    if (!config_.eval.has_previews) return 0;
    const Stopwatch clock;
    model_->previews({config_.eval.prompts, config_.eval.preview_tokens, site_.data.main(), [] {}});
    return clock.seconds();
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
    for (const Mixture::Part& part : site_.data.parts()) fake(part.dataset->split("train"));
    if (!suites_.all().empty()) fake(*suites_.all().front().parts.front().split);
  }

  double time_step(Learner& learner, const BatchOrder& batches, int64_t step) const {
    Stopwatch clock;
    std::vector<Example> examples = batches.at(step);
    // Ranks exchange gradients once a step, and a packed pass holds any number of examples.
    const bool is_cut = site_.ranks.count() == 1 && !config_.objective->packs_examples();
    const int64_t all = std::ssize(examples);
    const int64_t timed = is_cut ? std::min(all, pass_.micro_batch) : all;
    learner.accumulate(step, std::span(examples).first(timed), batches.first());
    double skipped = 0;
    if (timed < all) {
      learner.result();  // which waits for the device
      skipped = clock.seconds() * static_cast<double>(all - timed) / static_cast<double>(timed);
    }
    learner.update(step, /*rate_scale=*/0);
    learner.result();
    return clock.seconds() + skipped;
  }

  const RunSite& site_;
  const TrainConfig& config_;
  std::unique_ptr<Model> model_;
  DeviceMesh mesh_;
  PassPlan pass_;
  Suites suites_;
};

}  // namespace

std::unique_ptr<Model> RunSite::make_model(const TrainConfig& config, World world) const {
  return config.make_model(data, backend, choose_precision(config, backend.traits(), run, ranks), world);
}

Timings time_steps(const TrainConfig& config, const RunSite& site, double seconds) {
  return TimingTrial(config, site).time_steps(seconds);
}

Timings time_run(const TrainConfig& config, const RunSite& site, double seconds) {
  const TimingTrial trial(config, site);
  Timings timings = trial.time_steps(seconds);
  timings.scored_example = trial.time_scoring();
  timings.previews = trial.time_previews();
  return timings;
}

RunCost::RunCost(const TrainConfig& config, const RunSite& site, const Timings& timings)
    : each_step(timings.step) {
  const Objective& objective = *config.objective;
  const std::unique_ptr<Model> model = site.make_model(config, site.ranks.world());
  const auto scoring = [&](int64_t examples) {
    return static_cast<double>(examples) * timings.scored_example;
  };
  const Suites suites(config, site.data, *model);
  for (const Suite& suite : suites.all()) {
    for (const Suite::Part& part : suite.parts) {
      const int64_t all = objective.scored_examples(*part.split);
      const int64_t sampled = suite.windows > 0 ? std::min(suite.windows, all) : all;
      add(scoring(sampled), suite.every);
      if (config.train.init_from) once += scoring(sampled);
      if (suite.is_scored_whole_at_end && sampled < all) once += scoring(all);
    }
  }
  add(timings.previews, config.eval.every);
  if (config.objective->base_outputs() != nullptr) {
    // A forward pass over all the data, at a third of training's cost.
    for (const int64_t examples : config.examples(site.data))
      once += static_cast<double>(examples) * timings.step / static_cast<double>(3 * config.train.batch);
  }
  const ParameterLayout& layout = model->weights().layout();
  const int64_t models = config.train.init_from ? 2 : 1;  // the base is read, and the final one written
  once += static_cast<double>(Snapshot::size_of(layout, config).bytes +
                              models * layout.count() * size_of(DType::f32)) /
          kBytesPerSecond;
}

void RunCost::add(double seconds, int64_t every) {
  once += every > 0 ? seconds / 2 : seconds;
  if (every > 0) each_step += seconds / static_cast<double>(every);
}

}  // namespace dew
