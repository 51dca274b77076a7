#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "comm/ranks.h"
#include "train/config/config.h"
#include "train/eval/suites.h"
#include "train/run/metrics_log.h"
#include "train/run/run_state.h"
#include "train/step/moving_average.h"

namespace dew {

/// Throws to end a run that has diverged.
[[noreturn]] void refuse_divergence(int64_t step, const std::string& what);

/// Evaluates between steps: scores the suites that are due, checks for a plateau and writes previews, all on
/// the EMA weights if there are any. Its arguments must outlive it.
class EvalSchedule {
 public:
  struct Parts {
    const TrainConfig& config;
    const Mixture& data;
    const Suites& suites;
    Model& model;
    Ranks& ranks;
    MetricsLog* metrics = nullptr;  // the lead's
    int64_t micro_batch = 1;
  };
  using Results = std::vector<std::pair<std::string, Metrics>>;

  explicit EvalSchedule(const Parts& parts);

  bool is_due(int64_t step) const;

  /// Either may throw. Nothing is logged then, and state.passes holds the partial scores, from which a later
  /// call on the same step resumes. Previews and probes start again.
  struct Pauses {
    FunctionRef<void()> between_batches;
    FunctionRef<void()> in_lead_work;
  };

  /// Records what it finds in `state` and in the log.
  Results evaluate(RunState& state, const Pauses& pauses);

 private:
  struct Round {
    RunState& state;
    const Pauses& pauses;
  };

  Results score_all(const Round& round);
  void score(const Suite& suite, const Round& round, Results& results);
  void score(const AnswerSuite& suite, const Round& round, Results& results);
  void probe(const Suite::Part& part, EvaluationPass& pass, const Pauses& pauses);
  /// The other ranks wait, and check for a stop whenever `work` calls its argument.
  void on_lead(const Pauses& pauses, FunctionRef<void(FunctionRef<void()>)> work);
  bool wants_previews(const RunState& state) const;
  void log(int64_t step, const Results& results, const std::vector<Preview>& previews) const;

  Parts parts_;
  const TrainConfig& config_;
  std::optional<Evaluator> evaluator_;
  std::optional<AverageSwap> average_;
};

}  // namespace dew
