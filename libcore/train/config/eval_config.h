#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/retention.h"
#include "infer/score/answer_options.h"

namespace dew {

constexpr auto kValidation = "val";
/// The score of the whole validation split at a run's end, where `val` covers only eval.windows of it.
constexpr auto kWholeValidation = "val.all";

/// A named dataset that a run scores on its own cadence.
struct SuiteConfig {
  std::string name;
  std::optional<std::string> data;   // unset: the run's own
  std::optional<std::string> split;  // unset: val, else test, else train unless that is trained on
  int64_t every = 0;
  int64_t windows = 0;
};

/// A named file of conversations, whose last replies a run generates and compares.
struct AnswerSuiteConfig {
  std::string name;
  std::string file;
  int64_t every = 0;
  int64_t questions = 0;                   // 0 for all
  std::optional<std::string> schema_file;  // read only when the suite is, unlike a schema in `options`
  std::optional<std::string> tools_file;
  AnswerOptions options;
};

/// Early stopping: ends a run whose metric has stopped improving.
struct PlateauRule {
  int64_t patience = 0;  // evaluations; 0 is off
  double min_delta = 0;
  Metric metric;
};

/// A config's `eval` section.
struct EvalConfig {
  int64_t every = 250;  // 0 for only at the end
  int64_t windows = 0;  // of the validation split, that `val` scores; 0 for all
  bool whole_at_end = true;
  std::vector<SuiteConfig> suites;
  std::vector<AnswerSuiteConfig> answer_suites;
  PlateauRule plateau;
  std::vector<std::string> prompts;
  int64_t preview_tokens = 64;
  bool has_previews = false;  // a model of images has them with no prompts too

  /// The suite that a bare `exact_match` means. Empty unless there is just one of answers.
  std::string only_answer_suite() const {
    return answer_suites.size() == 1 ? answer_suites.front().name : "";
  }
};

EvalConfig read_eval_config(Settings& settings, int64_t batch, const std::string& main_metric);

}  // namespace dew
