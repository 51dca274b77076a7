#include "checkpoint/retention.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "io/json/settings.h"

namespace dew {

Catalogue read_catalogue(const RunFolder& run, FunctionRef<void(const Checkpoint&)> visit) {
  Catalogue catalogue;
  for (const int64_t step : run.steps()) {
    std::optional<Checkpoint> checkpoint;
    try {
      const CheckpointInfo& info = checkpoint.emplace(run.checkpoint(step)).info();
      const bool is_for_score = info.parsed_state().contains("for_score");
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
