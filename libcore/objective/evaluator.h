#pragma once

#include <functional>
#include <vector>

#include "model/weights.h"
#include "objective/objective.h"

namespace dew {

/// An evaluation that can pause between batches and resume with the same result.
struct EvaluationPass {
  int64_t count = 0;  // of the examples to score, evenly spread over the split
  int64_t done = 0;
  Evaluation totals;
};

/// Scores examples with the current weights. They and the objective must outlive it.
class Evaluator {
 public:
  Evaluator(const Objective& objective, Weights& weights, int64_t batch);

  /// `after_batch` gets each batch's size, and may throw to stop the pass. Unless `limit` is 0, at most that
  /// many examples are scored, evenly spread over the split.
  Evaluation evaluate(const Split& split, FunctionRef<void(int64_t)> after_batch, int64_t limit = 0);

  /// How several ranks share a pass. Each scores a batch, and `total` all-reduces the results.
  struct Sharing {
    World world;
    std::function<Evaluation(const Evaluation&)> total;
  };

  /// Resumes `pass` and runs it to its end.
  void finish(const Split& split, EvaluationPass& pass, FunctionRef<void(int64_t)> after_batch,
              const Sharing& sharing);

  /// How many examples evaluate() scores.
  int64_t count(const Split& split, int64_t limit) const;

 private:
  const Objective& objective_;
  std::unique_ptr<Scorer> scorer_;
  int64_t batch_;
};

/// One pass of the trainer's own evaluator, so that the metrics are the run's to the last bit, and then the
/// objective's probes. The objective must have prepared `split`, which is one of `dataset`'s.
Evaluation evaluate_split(const Objective& objective, Weights& weights, const Dataset& dataset,
                          const Split& split);

}  // namespace dew
