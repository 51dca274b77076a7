#include "checkpoint/retention.h"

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
  if (info.state.empty()) return metrics;
  const Json scores = parse_json(info.state, "the training state").value("scores", Json());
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

Catalogue read_catalogue(const RunFolder& run, FunctionRef<void(const Checkpoint&)> visit) {
  Catalogue catalogue;
  for (const int64_t step : run.steps()) {
    std::optional<Checkpoint> checkpoint;
    try {
      const CheckpointInfo& info = checkpoint.emplace(run.checkpoint(step)).info();
      const bool is_for_score =
          !info.state.empty() && parse_json(info.state, "the training state").contains("for_score");
      catalogue[step] = {metrics_of(info), is_for_score};
    } catch (const DataError&) {
      catalogue[step] = {};
      continue;
    }
    visit(*checkpoint);
  }
  return catalogue;
}

Retention Retention::read(Settings& settings, bool has_validation, const Metric::Context& context) {
  constexpr int64_t kMax = 1'000'000'000;
  Retention rules;
  rules.keep_last = settings.integer("keep_last", rules.keep_last, 0, kMax);
  rules.keep_every = settings.integer("keep_every", rules.keep_every, 0, kMax);
  const Json* metric = settings.raw("best_metric");
  const bool has_score = has_validation || (metric != nullptr && *metric != Metric().name);
  rules.keep_best = settings.integer("keep_best", has_score ? 1 : 0, 0, kMax);
  rules.best_metric = Metric::read(settings, "best_metric", context);
  return rules;
}

Retention Retention::of(const Checkpoint& checkpoint) {
  Retention rules;
  read_stored_section(checkpoint.info().config, checkpoint.path(), "checkpoint",
                      [&](Settings& section) { rules = read(section); });
  return rules;
}

std::vector<int64_t> Retention::unwanted(const Catalogue& catalogue) const {
  RetentionTracker tracker(*this);
  std::set<int64_t> steps;
  for (const auto& [step, saved] : catalogue) steps.merge(tracker.add(step, saved));
  return {steps.begin(), steps.end()};
}

bool RetentionTracker::is_among_best(const MetricValues& metrics) const {
  const std::optional<double> cost = rules_.best_metric.cost(metrics);
  if (rules_.keep_best == 0 || !cost) return false;
  return std::ssize(best_) < rules_.keep_best || *cost < best_.rbegin()->first ||
         !are_same_examples(rules_.best_metric.targets(metrics), targets_);
}

std::set<int64_t> RetentionTracker::add(int64_t step, const SavedStep& saved) {
  const MetricValues& metrics = saved.metrics;
  std::set<int64_t> dropped;
  if (newest_) dropped.insert(*newest_);
  newest_ = step;
  if (!saved.is_for_score && step > 0 && (recent_.empty() || recent_.back() != step)) recent_.push_back(step);
  for (; std::ssize(recent_) > rules_.keep_last; recent_.pop_front()) dropped.insert(recent_.front());

  if (best_steps_.erase(step) > 0) std::erase_if(best_, [&](const auto& one) { return one.second == step; });
  if (const std::optional<double> cost = rules_.best_metric.cost(metrics)) {
    const int64_t targets = rules_.best_metric.targets(metrics);
    if (!are_same_examples(targets, std::exchange(targets_, targets))) best_.clear();
    best_.emplace(*cost, step);
    best_steps_.insert(step);
    if (std::ssize(best_) > rules_.keep_best) {
      const int64_t worst = best_.extract(std::prev(best_.end())).value().second;
      best_steps_.erase(worst);
      dropped.insert(worst);
    }
  }
  std::erase_if(dropped, [&](int64_t one) {
    return one == step || std::ranges::binary_search(recent_, one) || best_steps_.contains(one) ||
           rules_.is_milestone(one);
  });
  return dropped;
}

}  // namespace dew
