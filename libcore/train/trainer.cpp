#include "train/trainer.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/counted.h"
#include "base/units.h"
#include "base/version.h"
#include "interop/adapter.h"
#include "io/sha256.h"
#include "train/base_model.h"
#include "train/item_base.h"
#include "train/preflight.h"
#include "train/run_claim.h"
#include "train/run_plan.h"
#include "train/run_status.h"
#include "train/table_base.h"
#include "train/training_loop.h"

namespace dew {
namespace {

namespace fs = std::filesystem;

void check_budget(const TrainingJob& job, int64_t step) {
  if (step <= job.config.train.steps) return;
  throw UsageError("{} is already at step {}, past the budget of {} steps; raise it, or give a new folder",
                   job.run.path().string(), step, job.config.train.steps);
}

/// Why a run ended before its budget did, or nothing.
std::string early_end(const TrainConfig& config, const RunState& state) {
  if (state.step == config.train.steps) return "";
  return fmt::format("{} has not improved in {} evaluations (eval.plateau)", state.plateau.metric,
                     state.plateau.stale);
}

/// Whether there is an intact final model, and the config asks for no more than it has had.
bool has_finished(const TrainingJob& job) {
  if (!fs::exists(job.run.final_model())) return false;
  RunState state;
  try {
    const Checkpoint model(job.run.final_model());
    model.verify();
    state = run_state_of(model, job.data.fingerprint());
  } catch (const DataError& error) {
    if (job.run.steps().empty()) throw;
    console::warn("will write again {}", error.what());
    return false;
  }
  check_budget(job, state.step);
  if (!state.has_ended(job.config)) return false;
  const std::string reason = early_end(job.config, state);
  console::note("{} has already finished{}", job.run.path().string(), reason.empty() ? "" : ": " + reason);
  return true;
}

/// An adapter's checkpoints hold no frozen weights.
void reload_base(const TrainingJob& job, Trainee& model, RunCheckpoints& checkpoints) {
  const std::optional<BaseModel> wanted = checkpoints.base();
  if (!job.config.model.lora || !wanted) return;
  const ModelSource base = open_base(*wanted, job.config.train.init_from.value_or(""), job.run.path());
  load_base(base, model.language_model());
  checkpoints.set_base({.path = lasting_path(base), .hash = wanted->hash});
}

RunState resume(const TrainingJob& job, Trainee& model, RunCheckpoints& checkpoints, Experiment& experiment,
                const Launch& launch) {
  const std::optional<RunState> state = checkpoints.restore();
  if (!state) {
    throw DataError(
        "{}: has no checkpoint with the optimiser's state, so the run cannot go on; give its model to a new "
        "run as train.init_from",
        job.run.checkpoints_folder().string());
  }
  check_budget(job, state->step);
  reload_base(job, model, checkpoints);
  console::note("resuming {} from step {}", job.run.path().string(), state->step);
  if (experiment.steps() != job.config.train.steps) {
    console::note(
        "the budget was {} steps and is now {}: from here on, the schedule is that of the new budget",
        experiment.steps(), job.config.train.steps);
  }
  if (job.ranks.leads()) {
    fs::remove(job.run.final_model());
    experiment.record_resume(launch, state->step);
  }
  return *state;
}

void set_first_weights(const TrainingJob& job, Trainee& model, RunCheckpoints& checkpoints) {
  const TrainConfig& config = job.config;
  std::optional<ModelSource> base;
  if (config.train.init_from && job.data.codec().is_text()) base.emplace(*config.train.init_from);
  // Before the weights take their memory, since hashing needs some too.
  if (base && config.model.lora)
    checkpoints.set_base({.path = lasting_path(*base), .hash = base->weights_hash()});
  model.weights().initialize(config.train.seed);
  if (base) {
    start_from_base(*base, model.language_model());
  } else if (config.train.init_from && job.data.codec().is_items()) {
    start_from_item_base(*config.train.init_from, job.data.codec().items(), model.weights());
  } else if (config.train.init_from) {
    start_from_table_base(*config.train.init_from, model.weights());
  }
  if (config.train.ema > 0) start_average(model.weights());
}

void announce(const Launch& launch, const ParameterLayout& layout) {
  const TrainConfig::Train& train = launch.config.train;
  if (launch.data.parts().size() > 1) console::note("mixing {}", launch.data.describe());
  console::note(
      "training {}{} parameters in {} on {}: {} of {} x {} {} ({:.3g} epochs), {} at a time",
      launch.config.model.lora ? format_count(static_cast<double>(layout.trainable_count())) + " of " : "",
      format_count(static_cast<double>(launch.parameters)), precision_name(launch.precision),
      launch.ranks.count() > 1 ? fmt::format("{} ranks of {}", launch.ranks.count(), launch.device.hardware)
                               : launch.device.hardware,
      counted(train.steps, "step"), train.batch, launch.config.objective->tokens_per_example(),
      launch.data.codec().positions_noun(), fmt::join(epochs_of(launch.config, launch.data), ", "),
      launch.micro_batch);
}

std::unique_ptr<Profile> make_profile(const TrainingJob& job, int64_t done) {
  if (!job.profile || !job.ranks.leads()) return nullptr;
  const std::optional<StepRange> steps = job.profile->settle(done, job.config.train.steps);
  return steps ? std::make_unique<Profile>(*steps, job.run.trace()) : nullptr;
}

Json final_metrics(const Objective& objective, const RunState& state, const Examiner::Results& evaluations) {
  Json metrics = {{"step", state.step}, {"tokens", state.tokens}};
  for (const auto& [name, evaluation] : evaluations)
    (name == kValidation ? metrics[name] : metrics["suites"][name]) = objective.figures(evaluation);
  return metrics;
}

/// One job's turn at a run that it has claimed.
class Turn {
 public:
  Turn(const TrainingJob& job, Trainee& model, const Suites& suites, std::optional<Experiment> experiment)
      : job_(job),
        model_(model),
        suites_(suites),
        experiment_(std::move(experiment)),
        launch_(plan_launch()),
        checkpoints_({job.run, job.config, job.data, model.weights(), job.ranks, spare_bytes()}) {}

  ExitStatus take() {
    const RunState state = experiment_ ? resume(job_, model_, checkpoints_, *experiment_, launch_) : start();
    announce(launch_, model_.weights().layout());
    if (job_.ranks.leads()) status_.emplace(job_.run, *experiment_);
    try {
      return train_from(state);
    } catch (const std::exception& error) {
      if (status_) status_->failed(error.what());
      throw;
    }
  }

 private:
  Launch plan_launch() const {
    const BackendTraits& device = job_.backend.traits();
    std::optional<int64_t> wanted = job_.config.train.micro_batch;
    if (!wanted && experiment_) wanted = experiment_->micro_batch_on(device, job_.ranks.count());
    return {.config = job_.config,
            .data = job_.data,
            .device = device,
            .ranks = job_.ranks,
            .command_line = job_.command_line,
            .trial = job_.trial,
            .micro_batch = choose_micro_batch(job_.config, model_.weights(), wanted, job_.ranks),
            .precision = model_.weights().compute(),
            .parameters = model_.weights().layout().count()};
  }

  int64_t spare_bytes() const {
    const StepOptions options = job_.config.step_options(launch_.micro_batch, job_.ranks.seat());
    return launch_.device.memory_bytes -
           memory_needs(*job_.config.objective, model_.weights(), options).total();
  }

  RunState start() {
    set_first_weights(job_, model_, checkpoints_);
    if (job_.ranks.leads()) experiment_ = Experiment::start(job_.run, launch_);
    return {};
  }

  ExitStatus train_from(const RunState& state) {
    std::unique_ptr<MetricsLog> metrics;
    if (job_.ranks.leads()) {
      metrics = std::make_unique<MetricsLog>(job_.run, state.step,
                                             /*evaluates_again=*/state.must_be_examined(job_.config));
    }
    const std::unique_ptr<Profile> profile = make_profile(job_, state.step);
    const auto refresh = [&] { status_->refresh(); };
    TrainingLoop loop({job_.config, job_.data, suites_, model_, checkpoints_, job_.ranks, refresh,
                       metrics.get(), launch_.micro_batch, job_.stop, profile.get()},
                      state);
    try {
      const Examiner::Results evaluations = loop.run();
      if (status_) finish(loop.state(), evaluations);
      return ExitStatus::done;
    } catch (const Stop& stop) {
      if (status_) status_->stopped(stop.reason);
      console::note("stopped by {} at step {} of {}, with nothing lost; the same command continues",
                    stop.reason, loop.state().step, job_.config.train.steps);
      return ExitStatus::stopped_early;
    }
  }

  /// The model comes last, because Make takes it to mean that all the rest is there.
  void finish(const RunState& state, const Examiner::Results& evaluations) {
    const std::string reason = early_end(job_.config, state);
    if (!reason.empty()) console::note("ending at step {}: {}", state.step, reason);
    status_->finished(final_metrics(*job_.config.objective, state, evaluations), reason);
    checkpoints_.save_final_model(state);
    console::note(
        "wrote {} after {}{}", job_.run.final_model().string(), format_duration(clock_.seconds()),
        state.validation_loss ? fmt::format("; validation loss {:.4f}", *state.validation_loss) : "");
  }

  Stopwatch clock_;
  const TrainingJob& job_;
  Trainee& model_;
  const Suites& suites_;
  std::optional<Experiment> experiment_;
  Launch launch_;
  RunCheckpoints checkpoints_;
  std::optional<RunStatus> status_;  // the lead's
};

/// Ranks that differed would add up gradients that have nothing to do with each other.
void require_one_job(const TrainingJob& job) {
  constexpr auto kRemedy = "start them all alike, or give --alone to make each process a run of its own";
  Ranks& ranks = job.ranks;
  if (ranks.count() == 1) return;
  ranks.require_same("their dew", version(), kRemedy);
  ranks.require_same("their run", job.run.path().string(), kRemedy);
  ranks.require_same("their device", job.backend.traits().name, "name one with --device");
  ranks.require_same("their data's fingerprint", job.data.fingerprint(), kRemedy);
  ranks.require_same("their config's hash",
                     Sha256().add(to_line(*job.config.resolved)).finish_hex().substr(0, 16), kRemedy);
}

}  // namespace

ExitStatus train(const TrainingJob& job) {
  const TrainConfig& config = job.config;
  Ranks& ranks = job.ranks;
  require_one_job(job);
  if (job.profile) job.profile->check(config.train.steps);
  Trainee model(config, job.data, job.backend);
  std::optional<Suites> suites;
  const auto preflight = [&] {
    suites.emplace(config, job.data);
    check_plan(config, job.data, model);
    if (ranks.leads()) verify_data(job.data, *suites);
  };
  // A new run that cannot work is refused before a folder is made for it.
  if (!ranks.lead_finds([&] { return holds_run(job.run); })) {
    choose_micro_batch(config, model.weights(), config.train.micro_batch.value_or(1), ranks);
    preflight();
  }

  std::optional<RunClaim> claim;
  if (ranks.leads()) claim.emplace(job.run);
  ranks.exchange("");  // the folder holds still from here on
  std::optional<Experiment> experiment = Experiment::open_if_saved(job.run);
  ranks.require_same("what they find in " + job.run.path().string(), experiment ? "a run" : "none",
                     kShareTheRun);
  if (experiment) experiment->check_continues(config, job.data);
  if (ranks.lead_finds([&] { return has_finished(job); })) return ExitStatus::done;
  if (!suites) preflight();
  return Turn(job, model, *suites, std::move(experiment)).take();
}

}  // namespace dew
