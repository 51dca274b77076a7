#include "sample/validation.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/progress.h"
#include "io/settings.h"
#include "objective/evaluator.h"

namespace dew {

Json validate(const TrainedModel& trained, const Dataset& dataset, std::string_view split_name) {
  constexpr int64_t kBatchItems = 2048;
  require_codec(dataset, trained.codec, trained.name);
  const Split& split = dataset.split(split_name);
  std::unique_ptr<Objective> objective;
  read_stored_section(trained.config, trained.name, "objective",
                      [&](Settings& part) { objective = read_objective(part, trained.model, dataset); });
  objective->admit(split);

  const int64_t examples = objective->examples(split);
  const int64_t batch =
      std::max<int64_t>(1, std::min(kBatchItems / objective->tokens_per_example(), examples));
  Evaluator evaluator(*objective, trained.weights, batch);
  Progress progress({.label = "scoring", .unit = "windows", .total = examples});
  Evaluation result = evaluator.evaluate(split, [&](int64_t count) { progress.advance(count); });
  if (objective->has_probes())
    result.tally.extras = objective->probe({trained.weights, dataset, [] {}}, split, examples);
  if (result.targets() > 0) return objective->figures(result);
  throw DataError("{}: its split {} holds no target of the model's objective", dataset.folder().string(),
                  split.name());
}

}  // namespace dew
