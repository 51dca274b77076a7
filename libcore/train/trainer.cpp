#include "train/trainer.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/counted.h"
#include "base/units.h"
#include "base/version.h"
#include "interop/adapter.h"
#include "io/file/atomic.h"
#include "io/file/folder_lock.h"
#include "io/file/sha256.h"
#include "task/base_model.h"
#include "train/distributed/device_mesh.h"
#include "train/run/base_outputs.h"
#include "train/run/preflight.h"
#include "train/run/run_contents.h"
#include "train/run/run_plan.h"
#include "train/run/run_status.h"
#include "train/run/run_summary.h"
#include "train/run/starting_weights.h"
#include "train/training_loop.h"

namespace dew {
namespace {

namespace fs = std::filesystem;

void check_budget(const TrainingJob& job, int64_t step) {
  if (step <= job.config.train.steps) return;
  throw UsageError("{} is already at step {}, past the {} steps asked for; raise them, or give a new folder",
                   job.run.path().string(), step, job.config.train.steps);
}

/// Why a run ended before its budget did, or nothing.
std::string early_end(const TrainConfig& config, const RunState& state) {
  if (state.step == config.train.steps) return "";
  return fmt::format("{} has not improved in {} evaluations (eval.plateau)", state.plateau.metric,
                     state.plateau.stale);
}

/// A LoRA run's base may move, but a finished run must not be accepted for a different base.
void require_same_base(const TrainingJob& job, const Experiment& experiment) {
  const std::string place = job.config.train.init_from.value_or("");
  if (!job.config.model.lora || experiment.config()["train"].value("init_from", Json()) == place) return;
  if (job.run.steps().empty()) return;
  const Checkpoint adapter(job.run.checkpoint(job.run.steps().back()));
  if (adapter.info().base) open_base_of(adapter, place);
}

/// Whether there is an intact final model, and the config asks for no further steps.
bool has_finished(const TrainingJob& job, const Experiment& experiment) {
  if (!fs::exists(job.run.final_model())) return false;
  std::optional<Checkpoint> model;
  try {
    model.emplace(job.run.final_model()).verify();
  } catch (const DataError& error) {
    if (job.run.steps().empty()) throw;
    console::warn("{}; the final model will be written again", error.what());
    return false;
  }
  OwnCheckpoints(experiment, job.data).require(*model);
  const RunState state = run_end_of(*model, job.data.fingerprint());
  check_budget(job, state.step);
  if (!state.has_ended(job.config)) return false;
  require_same_base(job, experiment);
  const std::string reason = early_end(job.config, state);
  console::note("{} has already finished{}", job.run.path().string(), reason.empty() ? "" : ": " + reason);
  for (const char* section : {"eval", "checkpoint"}) {
    if (experiment.has_given() &&
        member_of(*job.config.given, section) != member_of(experiment.given(), section))
      console::warn("the new {} settings were not applied, since no step is left to train", section);
  }
  return true;
}

/// Make treats the final model as a sign that the run is done, so it is removed. Its step is kept.
void retire_final_model(const RunFolder& run, int64_t resumed_step, const std::string& dataset) {
  if (!fs::exists(run.final_model())) return;
  int64_t step = resumed_step;
  int64_t end = resumed_step;
  try {
    const Checkpoint model(run.final_model());
    step = model.info().step;
    end = run_end_of(model, dataset).step;
  } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): the last checkpoint replaces it
  }
  if (end == resumed_step && fs::exists(run.checkpoint(step))) {
    for (const int64_t kept : {step, end}) run.pin(kept, Pin::finished);
    fs::remove(run.final_model());
  } else {
    fs::rename(run.final_model(), run.path() / fmt::format("model-step-{}.safetensors.zst", step));
  }
}

RunState resume(const TrainingJob& job, RunCheckpoints& checkpoints, Experiment& experiment, Model& model,
                const Launch& launch) {
  OwnCheckpoints own(experiment, job.data);
  const Catalogue catalogue = read_catalogue(job.run, [&](const Checkpoint& one) { own.require(one); });
  const std::optional<RunState> state = checkpoints.restore(catalogue);
  if (!state) {
    throw DataError(
        "{}: has no checkpoint with the optimiser's state, so the run cannot go on; give its model to a new "
        "run as train.init_from",
        job.run.checkpoints_folder().string());
  }
  check_budget(job, state->step);
  if (checkpoints.base()) checkpoints.set_base(reload_base(job, experiment, *checkpoints.base(), model));
  console::note("resuming {} from step {}", job.run.path().string(), state->step);
  const TrainConfig earlier = experiment.read_config(job.data);
  if (earlier.train.steps != job.config.train.steps) {
    console::note("the run had {} steps and now has {}: from here on, the schedule is that of the new length",
                  earlier.train.steps, job.config.train.steps);
  }
  job.ranks.barrier();  // all have read the folder before the lead changes it
  if (!job.ranks.leads()) return *state;
  // Version 0.1 set no pins, so any of its checkpoints may be an adapter's base.
  if (earlier.checkpoint.retention != job.config.checkpoint.retention || !experiment.has_given()) {
    for (const auto& [step, saved] : catalogue) {
      if (step <= state->step) job.run.pin(step, Pin::rule);
    }
  }
  retire_final_model(job.run, state->step, job.data.fingerprint());
  experiment.record_resume(launch, state->step);
  return *state;
}

void announce(const Launch& launch, const ParameterLayout& layout) {
  const TrainConfig::Train& train = launch.config.train;
  if (launch.data.parts().size() > 1) console::note("mixing {}", launch.data.describe());
  console::note(
      "training {}{} parameters in {} on {}: {} of {} x {} {} ({:.3g} epochs), {} at a time{}{}",
      launch.config.model.lora ? format_count(static_cast<double>(layout.trainable_count())) + " of " : "",
      format_count(static_cast<double>(launch.parameters)), precision_name(launch.precision),
      launch.ranks.count() > 1 ? fmt::format("{} ranks of {}", launch.ranks.count(), launch.device.hardware)
                               : launch.device.hardware,
      counted(train.steps, "step"), train.batch, launch.config.example_length(),
      launch.data.codec().terms().positions, fmt::join(epochs_of(launch.config, launch.data), ", "),
      launch.pass.micro_batch, launch.pass.recompute ? ", recomputing each block" : "",
      launch.config.fsdp > 1 ? fmt::format(", sharded over {} ranks", launch.config.fsdp) : "");
}

std::unique_ptr<Profile> make_profile(const TrainingJob& job, int64_t done) {
  if (!job.profile || !job.ranks.leads()) return nullptr;
  const std::optional<StepRange> steps = job.profile->settle(done, job.config.train.steps);
  return steps ? std::make_unique<Profile>(*steps, job.run.trace()) : nullptr;
}

/// One launch's training of a run whose folder it has locked.
class Session {
 public:
  Session(const TrainingJob& job, Model& model, const Suites& suites, std::optional<Experiment> experiment)
      : job_(job),
        model_(model),
        suites_(suites),
        experiment_(std::move(experiment)),
        launch_(plan_launch()),
        checkpoints_({job.run, job.config, job.data, model.weights(), job.ranks, spare_bytes(),
                      std::make_shared<Json>(launch_.choices())}) {}

  ExitStatus run() {
    const RunState state = experiment_ ? resume(job_, checkpoints_, *experiment_, model_, launch_) : start();
    if (const std::optional<BaseModel> base = checkpoints_.base(); base && job_.ranks.leads()) {
      checkpoints_.move_base(secure_base(*base, job_.run));
      experiment_->record_base(checkpoints_.base()->path);
    }
    read_frozen_sets(*job_.config.objective, model_.weights());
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
    if (!wanted && experiment_)
      wanted = experiment_->micro_batch_on(device, job_.ranks.count(), job_.config.fsdp);
    return {.config = job_.config,
            .data = job_.data,
            .device = device,
            .ranks = job_.ranks,
            .command_line = job_.command_line,
            .trial = job_.trial,
            .time_budget = job_.time_budget,
            .pass = plan_passes(job_.config, model_.weights(), wanted, job_.ranks),
            .precision = model_.weights().compute(),
            .parameters = model_.weights().layout().count()};
  }

  int64_t spare_bytes() const {
    const StepOptions options = job_.config.step_options(launch_.pass, job_.ranks.world());
    return launch_.device.memory_bytes -
           memory_needs(*job_.config.objective, model_.weights(), options).total();
  }

  RunState start() {
    if (std::optional<OpenBase> base = initialize_weights(job_, model_))
      checkpoints_.set_base(std::move(*base));
    if (job_.ranks.leads()) experiment_ = Experiment::start(job_.run, launch_);
    RunState state;
    // A fine-tune evaluates its base first, as a baseline.
    if (job_.config.train.init_from && !suites_.empty()) state.passes.emplace();
    return state;
  }

  ExitStatus train_from(const RunState& state) {
    std::unique_ptr<MetricsLog> metrics;
    if (job_.ranks.leads()) {
      metrics = std::make_unique<MetricsLog>(job_.run, state.step,
                                             /*evaluates_again=*/state.needs_evaluation(job_.config));
    }
    const std::unique_ptr<Profile> profile = make_profile(job_, state.step);
    const auto refresh = [&] { status_->refresh(); };
    std::optional<TrainingLoop> loop;
    try {
      provide_base_outputs(job_, suites_, model_, /*holds_base=*/state.step == 0);
      loop.emplace(
          TrainingLoop::Parts{job_.config, job_.data, suites_, model_, checkpoints_, job_.ranks, refresh,
                              metrics.get(), launch_.pass, job_.stop, profile.get(), job_.after_evaluation},
          state);
      const EvalSchedule::Results evaluations = loop->run();
      const RunState last = loop->state();
      loop.reset();  // the final merge can use its memory
      if (status_) finish(last, evaluations);
      return ExitStatus::done;
    } catch (const Stop& stop) {
      if (status_) status_->stopped(stop.reason);
      console::note("stopped by {} at step {} of {}{}", stop.reason, loop ? loop->state().step : state.step,
                    job_.config.train.steps,
                    stop.is_final ? "" : ", with nothing lost; the same command continues");
      return ExitStatus::stopped_early;
    }
  }

  /// The model comes last, because Make takes it to mean that all the rest is there.
  void finish(const RunState& state, const EvalSchedule::Results& evaluations) {
    const std::string reason = early_end(job_.config, state);
    if (!reason.empty()) console::note("ending at step {}: {}", state.step, reason);
    const std::optional<RunState> best = checkpoints_.earlier_best(state);
    const EvalSchedule::Results scores = best ? results_of(best->metrics) : evaluations;
    status_->finished(final_metrics(best.value_or(state), scores), reason);
    checkpoints_.save_final_model(state, best);
    std::string line =
        fmt::format("wrote {} after {}{}", job_.run.final_model().string(), format_duration(clock_.seconds()),
                    best ? fmt::format(", from step {}, which scored best", best->step) : "");
    for (const std::string& clause : {describe_validation(scores, job_.config.objective->main_metric()),
                                      describe_answers(scores), better_step_in(job_.run).value_or("")})
      line += clause.empty() ? "" : "; " + clause;
    console::note("{}", line);
  }

  Stopwatch clock_;
  const TrainingJob& job_;
  Model& model_;
  const Suites& suites_;
  std::optional<Experiment> experiment_;
  Launch launch_;
  RunCheckpoints checkpoints_;
  std::optional<RunStatus> status_;  // the lead's
};

/// Ranks with different jobs would sum unrelated gradients.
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
  const std::unique_ptr<Model> owned_model = config.make_model(
      job.data, job.backend, choose_precision(config, job.backend.traits(), job.run, ranks), ranks.world());
  Model& model = *owned_model;
  const DeviceMesh mesh(ranks, model.weights());  // before any plan, since NCCL takes memory
  std::optional<Suites> suites;
  const auto preflight = [&](const Json* recorded) {
    suites.emplace(config, job.data, model, recorded);
    check_plan(config, job.data, model);
    if (ranks.leads()) verify_data(job.data, *suites);
  };
  std::optional<Experiment> experiment;
  const auto is_finished = [&] {
    experiment = Experiment::open_if_saved(job.run);
    ranks.require_same("what they find in " + job.run.path().string(), experiment ? "a run" : "none",
                       kShareTheRun);
    if (!experiment) return false;
    experiment->check_data(job.data);
    experiment->check_settings(config, job.data);
    return ranks.lead_decides([&] { return has_finished(job, *experiment); });
  };

  // A new run that cannot work is refused before a folder is made for it.
  if (!ranks.lead_decides([&] { return holds_run(job.run); })) {
    plan_passes(config, model.weights(), config.train.micro_batch.value_or(1), ranks);
    preflight(nullptr);
  }
  // A finished run needs no lock, and may be on a read-only file system.
  const auto is_read_only = [&] {
    return fs::exists(job.run.final_model()) && !FolderLock::can_take(job.run.path());
  };
  if (ranks.lead_decides(is_read_only) && is_finished()) return ExitStatus::done;

  std::optional<FolderLock> lock;
  if (ranks.leads()) {
    lock.emplace(job.run.path());
    remove_abandoned(job.run.path());
    remove_abandoned(job.run.checkpoints_folder());
  }
  ranks.barrier();  // the folder does not change from here on
  if (is_finished()) return ExitStatus::done;
  if (!suites) preflight(experiment ? &experiment->config() : nullptr);
  return Session(job, model, *suites, std::move(experiment)).run();
}

}  // namespace dew
