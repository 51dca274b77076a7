#pragma once

#include <map>
#include <optional>
#include <string>

#include "objective/evaluator.h"
#include "train/config/config.h"

namespace dew {

/// How long a run's metric has gone without improving.
struct Plateau {
  std::string metric;   // empty before the first evaluation
  double best = 0;      // as Metric::cost() gives it
  int64_t stale = 0;    // evaluations since that
  int64_t step = 0;     // of the last one counted
  int64_t targets = 0;  // that it was measured on

  /// Does nothing where `metrics` lack the rule's metric, or the step was counted before a restart.
  void count(const PlateauRule& rule, int64_t at_step, const MetricValues& metrics);
  bool is_reached(const PlateauRule& rule) const;
};

/// By what each scores: a dataset's fingerprint, a split and a number of examples.
using EvaluationPasses = std::map<std::string, EvaluationPass>;

/// How far a run has come. With the weights and the optimiser's state, it is all that resuming needs: the
/// batch order and every random draw follow from the step.
struct RunState {
  int64_t step = 0;
  int64_t tokens = 0;
  Plateau plateau;

  // Of this very step.
  std::optional<double> validation_loss;
  MetricValues metrics;
  bool is_for_score = false;  // as in SavedStep
  /// Set during this step's evaluations, so that a stop does not lose their progress.
  std::optional<EvaluationPasses> passes;

  bool has_ended(const TrainConfig& config) const {
    return step >= config.train.steps || plateau.is_reached(config.eval.plateau);
  }
  /// On resuming: whether this step's evaluations are unfinished, or are the ones that end the run.
  bool needs_evaluation(const TrainConfig& config) const { return passes || has_ended(config); }
};

/// As CheckpointInfo::state holds it, with the fingerprint of the run's data and any Launch::choices().
std::string serialize(const RunState& state, const std::string& dataset, const Json* choices = nullptr);

/// For a final model that is an earlier step's: that step's serialized state, with the state in which the run
/// ended.
std::string with_run_end(const std::string& serialized, const RunState& end, const std::string& dataset);
/// The state in which the run ended that wrote this final model.
RunState run_end_of(const Checkpoint& model, const std::string& dataset);

/// Refuses a checkpoint that was not trained on `dataset`.
RunState run_state_of(const Checkpoint& checkpoint, const std::string& dataset);

}  // namespace dew
