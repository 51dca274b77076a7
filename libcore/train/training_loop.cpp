#include "train/training_loop.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/console.h"
#include "base/units.h"
#include "io/file/folder_lock.h"
#include "train/run/unsavable.h"

namespace dew {

TrainingLoop::TrainingLoop(const Parts& parts, RunState state)
    : parts_(parts),
      config_(parts.config),
      batches_(config_, parts.data, parts.ranks.world()),
      learner_(*config_.objective, parts.model.weights(),
               config_.step_options(parts.pass, parts.ranks.world()), parts.ranks, parts.profile),
      eval_schedule_({config_, parts.data, parts.suites, parts.model, parts.ranks, parts.metrics,
                      parts.pass.micro_batch}),
      state_(std::move(state)),
      result_(StepResult{}),
      last_validation_loss_(state_.validation_loss),
      progress_({.label = "train", .unit = "steps", .total = config_.train.steps, .done = state_.step}) {}

EvalSchedule::Results TrainingLoop::run() {
  try {
    train_to_end();
  } catch (const Stop&) {
    if (has_unsaved_work_) save(/*in_background=*/false);
    parts_.checkpoints.wait();
    throw;
  } catch (const std::exception& cause) {
    throw give_up(cause);
  }
  save(/*in_background=*/false);
  return evaluations_;
}

/// Damaged data or a log that cannot be written is no reason to lose the steps since the last checkpoint.
SharedFailure TrainingLoop::give_up(const std::exception& cause) {
  const bool spares_weights =
      dynamic_cast<const Error*>(&cause) != nullptr && dynamic_cast<const Unsavable*>(&cause) == nullptr;
  SharedFailure failure = parts_.ranks.share(cause);
  constexpr int64_t kNothingToSave = -1;
  const std::vector<int64_t> steps =
      parts_.ranks.all_gather(spares_weights && has_unsaved_work_ ? state_.step : kNothingToSave);
  if (steps.front() == kNothingToSave || std::ranges::count(steps, steps.front()) < std::ssize(steps))
    return failure;
  try {
    save(/*in_background=*/false);
    console::note("saved step {} before giving up", state_.step);
  } catch (const Error& error) {
    console::warn("could not save before giving up: {}", parts_.ranks.share(error).what());
  }
  return failure;
}

void TrainingLoop::train_to_end() {
  begin_work();
  if (state_.needs_evaluation(config_)) {
    evaluate();
    // A resumed step is saved over the checkpoint that lacks its scores.
    const bool is_worth_saving = state_.step > 0 || parts_.checkpoints.is_among_best(state_);
    if (!state_.has_ended(config_) && is_worth_saving) save(/*in_background=*/true);
  }
  while (!state_.has_ended(config_)) {
    take_step();
    const int64_t step = state_.step;
    if (step == 1 || step == config_.train.steps || is_due_at(step, config_.train.log_every)) log_step();
    if (state_.passes) evaluate();
    show_progress();
    progress_.advance(1);
    if (state_.has_ended(config_)) break;
    check_stop();
    if (save_is_near()) parts_.checkpoints.expect_save();
    const bool is_due = parts_.ranks.lead_decides([&] { return save_is_due(); });
    state_.is_for_score = !is_due && !state_.metrics.empty() &&
                          parts_.ranks.lead_decides([&] { return parts_.checkpoints.is_among_best(state_); });
    if (is_due || state_.is_for_score) save(/*in_background=*/true);
  }
}

void TrainingLoop::take_step() {
  const Stopwatch clock;
  const int64_t step = state_.step + 1;
  const Tally tally = learner_.accumulate(step, batches_.at(step), batches_.first());
  if (std::ranges::max(tally.counts) == 0 && !std::exchange(has_met_empty_batch_, true)) {
    console::warn(
        "step {}: its batch holds no target, so it teaches nothing; if that is common, check the objective's "
        "settings against the sequences' lengths",
        step);
  }
  has_unsaved_work_ = false;  // an update that fails halfway must not be saved
  learner_.update(step, config_.schedule.scale_at(step, config_.train.steps));
  state_ = {.step = step, .tokens = state_.tokens + tally.tokens, .plateau = state_.plateau};
  if (eval_schedule_.is_due(step)) state_.passes.emplace();
  has_unsaved_work_ = has_advanced_ = true;
  result_.reset();
  interval_ = {interval_.steps + 1, interval_.tokens + tally.tokens, interval_.seconds + clock.seconds()};

  if (!parts_.model.weights().backend().traits().asynchronous) await_step();
  if (parts_.profile != nullptr) parts_.profile->end_step(step);
}

/// Nothing of a step may be logged, scored or saved until it is known to be finite.
void TrainingLoop::await_step() {
  if (result_) return;
  const Stopwatch clock;
  result_ = learner_.result();
  interval_.seconds += clock.seconds();
  if (result_->skipped == 0) return;
  const int64_t step = state_.step - result_->skipped + 1;
  refuse_divergence(step, learner_.first_bad_value(step, batches_.at(step), batches_.first()));
}

void TrainingLoop::log_step() {
  await_step();
  if (parts_.metrics == nullptr) return;
  FolderLock::require_held();
  const auto examples = static_cast<double>(interval_.steps * config_.train.batch);
  last_logged_ = {.loss = result_->loss,
                  .lr = config_.optimizer.lr * config_.schedule.scale_at(state_.step, config_.train.steps),
                  .gradient_norm = result_->gradient_norm,
                  .tokens = state_.tokens,
                  .tokens_per_second = static_cast<double>(interval_.tokens) / interval_.seconds,
                  .flops_per_second = learner_.flops_per_example() * examples / interval_.seconds};
  const Weights& weights = parts_.model.weights();
  const std::optional<double> peak = weights.backend().traits().peak_flops;
  if (peak && weights.compute() == DType::bf16)
    last_logged_.utilization =
        last_logged_.flops_per_second / *peak / static_cast<double>(parts_.ranks.count());
  parts_.metrics->add(state_.step, last_logged_);
  interval_ = {};
  parts_.after_logging();
}

void TrainingLoop::evaluate() {
  await_step();
  learner_.share_weights();
  has_unsaved_work_ = true;
  const auto between_batches = [&] {
    has_advanced_ = true;
    check_stop();
  };
  const auto in_lead_work = [&] { check_stop_in_previews(); };
  evaluations_ = eval_schedule_.evaluate(state_, {between_batches, in_lead_work});
  if (state_.validation_loss) last_validation_loss_ = state_.validation_loss;
  if (!parts_.after_evaluation) return;
  if (std::string reason = parts_.after_evaluation(state_); !reason.empty())
    throw Stop{std::move(reason), /*is_final=*/true};
}

/// In the second half of an interval, unless the run ends first.
bool TrainingLoop::save_is_near() const {
  const TrainConfig::Saving& saving = config_.checkpoint;
  if (saving.every_steps == 0)
    return saving.every_seconds > 0 && 2 * since_save_.seconds() >= saving.every_seconds;
  const int64_t ahead = saving.every_steps - state_.step % saving.every_steps;
  return 2 * ahead <= saving.every_steps && state_.step + ahead < config_.train.steps;
}

bool TrainingLoop::save_is_due() const {
  const TrainConfig::Saving& saving = config_.checkpoint;
  // A write that outlasts the interval must not leave training waiting for it again and again.
  const bool is_time = saving.every_seconds > 0 && since_save_.seconds() >= saving.every_seconds &&
                       !parts_.checkpoints.is_writing();
  return is_time || is_due_at(state_.step, saving.every_steps) || saving.retention.is_milestone(state_.step);
}

void TrainingLoop::save(bool in_background) {
  await_step();
  if (parts_.metrics != nullptr) parts_.metrics->sync();
  in_background ? parts_.checkpoints.save_in_background(state_) : parts_.checkpoints.save(state_);
  has_unsaved_work_ = false;
  if (!state_.is_for_score) since_save_.restart();
}

void TrainingLoop::stop_if_any_rank_must(const std::string& reason) {
  if (std::string first = parts_.ranks.first_given(reason); !first.empty()) throw Stop{std::move(first)};
}

void TrainingLoop::begin_work() {
  if (parts_.stop != nullptr) stop_if_any_rank_must(parts_.stop->begin_work());
}

void TrainingLoop::check_stop() {
  parts_.checkpoints.poll();
  if (parts_.stop == nullptr) return;
  stop_if_any_rank_must(parts_.stop->check(parts_.ranks.leads() ? parts_.checkpoints.seconds_to_save() : 0));
}

/// Previews start again after a stop. If the time limit could interrupt them at the start of a launch, short
/// launches would never get past them.
void TrainingLoop::check_stop_in_previews() {
  has_advanced_ ? check_stop() : begin_work();
}

void TrainingLoop::show_progress() {
  // A GPU is not synchronised for this, so show the last logged step's loss, labelled as such.
  std::string detail = result_ ? fmt::format("loss {:.3f}", result_->loss) : "";
  if (!result_ && last_logged_.tokens > 0)
    detail = fmt::format("loss {:.3f} at {}", last_logged_.loss, state_.step - interval_.steps);
  if (last_validation_loss_) detail += fmt::format("  val {:.3f}", *last_validation_loss_);
  const double rate = result_ && interval_.steps > 0
                          ? static_cast<double>(interval_.tokens) / interval_.seconds
                          : last_logged_.tokens_per_second;
  if (rate > 0) detail += fmt::format("  {} tok/s", format_count(rate));
  progress_.set_detail(detail);
}

}  // namespace dew
