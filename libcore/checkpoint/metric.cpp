#include "checkpoint/metric.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/ranking_metrics.h"
#include "io/json/settings.h"

namespace dew {
namespace {

/// Where MEASURE starts in SUITE.MEASURE. Dataset names and column names may both contain dots.
std::optional<size_t> measure_start(std::string_view name) {
  constexpr std::array kOverall = {"loss", "perplexity",  "bits_per_byte",    "accuracy",
                                   "mae",  "exact_match", "valid_json",       "reward_accuracy",
                                   "mse",  "f1",          "calibration_error"};
  constexpr std::array kPerColumn = {"loss/", "accuracy/", "mae/", "mse/"};
  for (std::string_view rest = name;; rest.remove_prefix(rest.find('.') + 1)) {
    const auto has_prefix = [&](std::string_view prefix) { return rest.starts_with(prefix); };
    const bool is_ranking = is_ranking_metric(rest) && rest.find('/') != std::string_view::npos;
    if (std::ranges::count(kOverall, rest) > 0 || std::ranges::any_of(kPerColumn, has_prefix) || is_ranking)
      return name.size() - rest.size();
    if (rest.find('.') == std::string_view::npos) return std::nullopt;
  }
}

}  // namespace

MetricValues metrics_of(const CheckpointInfo& info) {
  MetricValues metrics;
  if (const std::optional<double> loss = info.validation_loss()) metrics[Metric().name] = *loss;
  const Json scores = info.parsed_state().value("scores", Json());
  for (const auto& entry : scores.items()) {
    if (entry.value().is_number()) metrics[entry.key()] = entry.value().get<double>();
  }
  return metrics;
}

std::optional<Metric> Metric::parse(const std::string& text, const std::string& answers_suite) {
  const std::optional<size_t> start = measure_start(text);
  if (!start) return std::nullopt;
  if (*start > 0) return Metric{text};
  const Metric of_validation{"val." + text};
  return of_validation.is_of_answers() && !answers_suite.empty() ? Metric{answers_suite + "." + text}
                                                                 : of_validation;
}

std::string Metric::suite() const {
  return name.substr(0, measure_start(name).value_or(0) - 1);
}

Metric Metric::read(Settings& settings, const std::string& key, const Context& context) {
  const std::string text = settings.text(key).value_or(context.fallback);
  const std::optional<Metric> metric = parse(text, context.answers_suite);
  if (!metric) settings.refuse(key, fmt::format("must be {}, not {:.60}", kForm, to_line(text)));
  settings.record(key, metric->name);
  return *metric;
}

bool Metric::rises(std::string_view measure) {
  constexpr std::array kRising = {"accuracy", "reward_accuracy", "exact_match", "valid_json", "f1"};
  return is_ranking_metric(measure) || std::ranges::count(kRising, measure.substr(0, measure.find('/'))) > 0;
}

std::optional<double> Metric::cost(const MetricValues& metrics) const {
  const auto found = metrics.find(name);
  if (found == metrics.end()) return std::nullopt;
  return rises(measure()) ? -found->second : found->second;
}

int64_t Metric::targets(const MetricValues& metrics) const {
  const auto found = metrics.find(suite() + (is_of_answers() ? ".questions" : ".targets"));
  return found == metrics.end() ? 0 : std::llround(found->second);
}

}  // namespace dew
