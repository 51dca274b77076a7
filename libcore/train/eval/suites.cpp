#include "train/eval/suites.h"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/error.h"

namespace dew {
namespace {

/// The same data in windows of another length has another fingerprint, but as many elements.
bool is_trained_on(const Dataset& dataset, const Mixture& data) {
  return std::ranges::any_of(data.parts(), [&](const Mixture::Part& part) {
    return part.dataset->fingerprint() == dataset.fingerprint() ||
           (part.dataset->context() != dataset.context() &&
            part.dataset->split("train").elements() == dataset.split("train").elements());
  });
}

void with_suite_in_errors(const std::string& name, FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    throw Error(error.status(), fmt::format("eval.suites.{}: {}", name, error.what()));
  }
}

}  // namespace

bool Suite::is_due(int64_t step) const {
  const bool ends_early_epoch = step < every && is_due_at(step, epoch_steps);
  return is_due_at(step, every) ||
         (ends_early_epoch && std::has_single_bit(static_cast<uint64_t>(step / epoch_steps)));
}

Suites::Suites(const TrainConfig& config, const Mixture& data, Model& model, const Json* recorded) {
  add_validation(config, data);
  for (const SuiteConfig& suite : config.eval.suites) {
    const bool is_new =
        recorded == nullptr || !recorded->contains(Json::json_pointer("/eval/suites") / suite.name);
    with_suite_in_errors(suite.name, [&] { add(suite, data, is_new); });
  }
  for (const AnswerSuiteConfig& suite : config.eval.answer_suites)
    with_suite_in_errors(suite.name,
                         [&] { answer_suites_.emplace_back(suite, config, *model.language_model()); });
  for (const Suite& suite : suites_) {
    for (const Suite::Part& part : suite.parts) config.objective->prepare(*part.split);
  }
  const Retention& retention = config.checkpoint.retention;
  if (retention.best_metric != Metric()) cadence_of(retention.best_metric, "checkpoint.best_metric");
  if (retention.keep_best > 0) cadence_of(retention.best_metric, "checkpoint.keep_best");
  const PlateauRule& plateau = config.eval.plateau;
  for (const Metric& metric : {retention.best_metric, plateau.metric}) {
    if (metric.is_of_answers() || config.objective->can_rank_by(metric.measure())) continue;
    throw UsageError(
        "the metric {} is not measured for this objective and its targets; text has loss, perplexity, "
        "bits_per_byte and accuracy; a table has loss, loss/COLUMN, mae/COLUMN and mse/COLUMN for a number, "
        "and accuracy/COLUMN, hit_rate_10/COLUMN, ndcg_10/COLUMN and mrr/COLUMN for a label; dpo has loss "
        "and reward_accuracy; supervised has loss and accuracy, f1 or mae; contrastive has loss and "
        "accuracy, and decision also calibration_error; and jepa has loss, accuracy/linear and accuracy/knn",
        metric.name);
  }
  if (plateau.patience > 0 && cadence_of(plateau.metric, "eval.plateau") == 0) {
    throw UsageError("eval.plateau watches {}, which is measured only at the end; set its `every` above 0",
                     plateau.metric.name);
  }
}

void Suites::add_validation(const TrainConfig& config, const Mixture& data) {
  const EvalConfig& eval = config.eval;
  Suite suite{.name = kValidation,
              .every = eval.every,
              .windows = eval.windows,
              .is_scored_whole_at_end = eval.whole_at_end};
  // On little data, the best step may come long before the first validation. A plateau counts regular ones.
  if (config.checkpoint.ends_with_best && eval.plateau.patience == 0)
    suite.epoch_steps = divide_up(config.examples_per_epoch(data), config.train.batch);
  for (const Mixture::Part& part : data.parts()) {
    if (!part.dataset->has_split(kValidation)) continue;
    suite.parts.push_back({.name = suite.name + "/" + part.name,
                           .dataset = part.dataset.get(),
                           .split = &part.dataset->split(kValidation),
                           .share = part.share});
  }
  if (!suite.parts.empty()) suites_.push_back(std::move(suite));
}

void Suites::add(const SuiteConfig& config, const Mixture& data, bool is_new) {
  const Dataset& dataset =
      config.data ? *datasets_.emplace_back(Dataset::open(*config.data)) : *data.parts().front().dataset;
  require_codec(dataset, data.codec(), data.main().folder());
  const char* default_split = dataset.has_split(kValidation) ? kValidation
                              : dataset.has_split("test")    ? "test"
                                                             : "train";
  if (is_new && !config.split && std::string_view(default_split) == "train" && is_trained_on(dataset, data)) {
    throw UsageError(
        "{} has no val or test split, and the run trains on its train split, so a score of that would "
        "flatter; make the dataset with a held-out split, or set the suite's \"split\": \"train\"",
        dataset.folder().string());
  }
  suites_.push_back({.name = config.name,
                     .parts = {{config.name, &dataset, &dataset.split(config.split.value_or(default_split))}},
                     .every = config.every,
                     .windows = config.windows});
}

int64_t Suites::cadence_of(const Metric& metric, const char* key) const {
  const auto answers = std::ranges::find(answer_suites_, metric.suite(), &AnswerSuite::name);
  if (answers != answer_suites_.end()) {
    if (metric.is_of_answers()) return answers->every();
    throw UsageError("{} needs {}, but a suite of answers ranks by exact_match or valid_json", key,
                     metric.name);
  }
  if (metric.is_of_answers()) {
    throw UsageError(R"({0} needs {1}, but only a suite with "answers" gives {2}; name one, as in NAME.{2})",
                     key, metric.name, metric.measure());
  }
  for (const Suite& suite : suites_) {
    if (suite.name == metric.suite()) return suite.every;
    if (suite.parts.size() > 1 && std::ranges::count(suite.parts, metric.suite(), &Suite::Part::name) > 0)
      return suite.every;
  }
  if (metric.suite().starts_with("val/"))
    throw UsageError("{} needs {}, but no dataset of that name is mixed in and validated", key, metric.name);
  throw UsageError("{} needs {}, but {}", key, metric.name,
                   metric.suite() == kValidation
                       ? "the data has no val split; make it with one, or name a suite's metric"
                       : "eval.suites has no suite of that name");
}

}  // namespace dew
