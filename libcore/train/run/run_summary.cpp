#include "train/run/run_summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ranking_metrics.h"

namespace dew {

Json final_metrics(const RunState& state, const EvalSchedule::Results& evaluations) {
  const std::string whole = kWholeValidation;
  Json metrics = {{"step", state.step}, {"tokens", state.tokens}};
  for (auto [name, evaluation] : evaluations) {
    // The full split's score comes after the subset's, and replaces it.
    if (name == whole || name.starts_with(whole + "/")) name.replace(0, whole.size(), kValidation);
    (name == kValidation ? metrics[name] : metrics["suites"][name]) = evaluation.to_json();
  }
  return metrics;
}

EvalSchedule::Results results_of(const MetricValues& scores) {
  // Names of datasets and columns may have dots, so a suite is known by its count of targets or questions.
  EvalSchedule::Results results;
  for (const auto& [name, value] : scores) {
    const std::string suite = name.substr(0, name.rfind('.') + 1);
    if ((name != suite + "targets" && name != suite + "questions") ||
        !(scores.contains(suite + "loss") || scores.contains(suite + "exact_match")))
      continue;
    Metrics& metrics = results.emplace_back(suite.substr(0, suite.size() - 1), Metrics()).second;
    for (auto one = scores.lower_bound(suite); one != scores.end() && one->first.starts_with(suite); ++one)
      metrics.scalars.push_back(
          {one->first.substr(suite.size()), one->second, /*is_count=*/one->first == name});
  }
  return results;
}

std::string describe_validation(const EvalSchedule::Results& evaluations, const std::string& main_metric) {
  constexpr int kMaxShown = 4;
  std::optional<Metrics> metrics;
  for (const auto& [name, evaluation] : evaluations) {
    if (name == kValidation || name == kWholeValidation) metrics = evaluation;
  }
  if (!metrics) return "";
  std::string text = fmt::format("validation loss {:.4f}", metrics->find("loss").value());
  if (metrics->find("perplexity")) return text;
  std::vector<std::string> headlines = {"accuracy", "mae", "reward_accuracy"};
  if (main_metric == "mse") headlines = {main_metric, "coverage_80"};
  if (main_metric.starts_with(std::string(kNdcg.name) + "/"))
    headlines = {main_metric, std::string(kHitRate.name) + main_metric.substr(main_metric.find('/'))};
  int listed = 0;
  for (const Metrics::Scalar& scalar : metrics->scalars) {
    const bool is_headline = std::ranges::any_of(headlines, [&](const std::string& name) {
      return scalar.name == name || (main_metric == "loss" && scalar.name.starts_with(name + "/"));
    });
    if (!is_headline || ++listed > kMaxShown) continue;
    text += fmt::format(", {} {:.4g}", scalar.name, scalar.value);
    if (const std::optional<double> baseline = metrics->find("baseline_" + scalar.name))
      text += fmt::format(" (baseline {:.4g})", *baseline);
  }
  return text;
}

std::string describe_answers(const EvalSchedule::Results& evaluations) {
  std::string text;
  for (const auto& [name, metrics] : evaluations) {
    if (const std::optional<double> share = metrics.find("exact_match"))
      text += fmt::format("{} {:.2f}% on {}", text.empty() ? "exact match" : ",", 100 * *share, name);
  }
  return text;
}

}  // namespace dew
