#include "objective/evaluator.h"

#include <algorithm>

#include "base/progress.h"

namespace dew {

Evaluator::Evaluator(const Objective& objective, Weights& weights, int64_t batch)
    : objective_(objective), scorer_(objective.make_scorer(weights, batch)), batch_(batch) {}

int64_t Evaluator::count(const Split& split, int64_t limit) const {
  const int64_t available = objective_.scored_examples(split);
  return limit > 0 ? std::min(limit, available) : available;
}

Evaluation Evaluator::evaluate(const Split& split, FunctionRef<void(int64_t)> after_batch, int64_t limit) {
  EvaluationPass pass{.count = count(split, limit)};
  finish(split, pass, after_batch, {});
  return pass.totals;
}

void Evaluator::finish(const Split& split, EvaluationPass& pass, FunctionRef<void(int64_t)> after_batch,
                       const Sharing& sharing) {
  const int64_t available = objective_.scored_examples(split);
  const bool is_shared = sharing.world.size > 1;
  std::vector<Example> examples;
  while (pass.done < pass.count) {
    const int64_t round = std::min(batch_ * sharing.world.size, pass.count - pass.done);
    const Range own = sharing.world.share_of(round);
    examples.clear();
    for (int64_t index = pass.done + own.begin; index < pass.done + own.end; ++index)
      examples.push_back({&split, pass.count == available ? index : index * available / pass.count});
    Evaluation part;
    if (!own.empty()) scorer_->add(examples, is_shared ? part : pass.totals);
    if (is_shared) pass.totals += sharing.total(part);
    pass.done += round;
    after_batch(round);
  }
}

Evaluation evaluate_split(const Objective& objective, Weights& weights, const Dataset& dataset,
                          const Split& split) {
  const int64_t examples = objective.scored_examples(split);
  const int64_t batch = std::max<int64_t>(1, std::min(objective.examples_per_scoring(), examples));
  Evaluator evaluator(objective, weights, batch);
  Progress progress({.label = "scoring", .unit = "windows", .total = examples});
  Evaluation result = evaluator.evaluate(split, [&](int64_t count) { progress.advance(count); });
  result.tally += objective.probe({weights, dataset, [] {}}, split, examples);
  return result;
}

}  // namespace dew
