#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "train/batch_order.h"
#include "train/eval/eval_schedule.h"
#include "train/run/run_checkpoints.h"
#include "train/run/stop_request.h"
#include "train/step/learner.h"

namespace dew {

/// Takes a run from `state` to its end: logs, evaluates and saves as the config says.
class TrainingLoop {
 public:
  struct Parts {
    const TrainConfig& config;
    const Mixture& data;
    const Suites& suites;
    Model& model;
    RunCheckpoints& checkpoints;
    Ranks& ranks;
    FunctionRef<void()> after_logging;
    MetricsLog* metrics = nullptr;  // the lead's
    PassPlan pass;
    StopRequest* stop = nullptr;
    Profile* profile = nullptr;
    std::function<std::string(const RunState&)> after_evaluation;  // see TrainingJob
  };

  TrainingLoop(const Parts& parts, RunState state);

  /// Returns the last evaluations, once the final checkpoint is written. If asked to stop earlier, it saves
  /// and throws Stop. It also saves, if it can, before it rethrows a failure.
  EvalSchedule::Results run();

  const RunState& state() const { return state_; }

 private:
  /// The training since the last line of metrics.
  struct Interval {
    int64_t steps = 0;
    int64_t tokens = 0;
    double seconds = 0;
  };

  void train_to_end();
  SharedFailure give_up(const std::exception& cause);
  void take_step();
  void await_step();
  void log_step();
  void evaluate();
  bool save_is_near() const;
  bool save_is_due() const;
  void save(bool in_background);
  void stop_if_any_rank_must(const std::string& reason);
  void begin_work();
  void check_stop();
  void check_stop_in_previews();
  void show_progress();

  Parts parts_;
  const TrainConfig& config_;
  BatchOrder batches_;
  Learner learner_;
  EvalSchedule eval_schedule_;

  RunState state_;
  std::optional<StepResult> result_;  // of the last step; unset while the back end may still be running it
  bool has_unsaved_work_ = false;
  bool has_met_empty_batch_ = false;
  bool has_advanced_ = false;  // by a step or a batch of evaluation, in this launch
  EvalSchedule::Results evaluations_;
  Interval interval_;
  Stopwatch since_save_;
  TrainingMetrics last_logged_;
  std::optional<double> last_validation_loss_;
  Progress progress_;
};

}  // namespace dew
