#include "task/validation.h"

#include "base/error.h"
#include "checkpoint/recorded_config.h"
#include "interop/adapter.h"
#include "io/json/settings.h"
#include "objective/evaluator.h"
#include "objective/text/dpo.h"
#include "task/task.h"

namespace dew {

Validation::Validation(const Checkpoint& checkpoint, const ModelConfig& model, const Dataset& dataset,
                       const std::string& split, const TableScoring& scoring)
    : dataset_(dataset), split_(dataset.split(split)) {
  const std::string name = checkpoint.path();
  require_codec(dataset, checkpoint.info().codec, name);
  const Task& task = task_of(dataset.codec());
  read_recorded_objective(checkpoint,
                          [&](Settings& part) { objective_ = task.read_objective(part, model, dataset); });
  objective_->prepare(split_);
  task.set_scoring(*objective_, scoring);
}

Metrics Validation::run(Weights& weights) const {
  const Evaluation result = evaluate_split(*objective_, weights, dataset_, split_);
  if (result.targets() > 0) return objective_->metrics(result);
  throw DataError("{}: its split {} holds no target of the model's objective", dataset_.folder().string(),
                  split_.name());
}

Metrics score_pairs(LanguageModel& model, const Dataset& dataset, const std::string& split) {
  if (!model.tokenizer.extends(dataset.codec().tokenizer()))
    require_codec(dataset, Codec(model.tokenizer), model.name);
  PairLikelihoods objective(model.config, dataset.context());
  objective.prepare(dataset.split(split));
  return objective.metrics(evaluate_split(objective, model.weights, dataset, dataset.split(split)));
}

Metrics validate(const Checkpoint& checkpoint, Backend& backend, const Dataset& dataset,
                 const std::string& split, const TableScoring& scoring) {
  const CheckpointInfo& info = checkpoint.info();
  const ModelConfig model =
      stored_model_config(info.config, checkpoint.path(), task_of(info.codec).data_shape(info.codec, 0));
  const Validation validation(checkpoint, model, dataset, split, scoring);
  Weights weights(backend, validation.objective().parameters());
  read_masters(as_full_model(checkpoint, ""), weights);
  return validation.run(weights);
}

}  // namespace dew
