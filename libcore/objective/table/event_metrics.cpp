#include "objective/table/event_metrics.h"

#include <algorithm>
#include <cmath>

#include "base/ranking_metrics.h"

namespace dew {
namespace {

constexpr int64_t kRankCutoff = 10;

std::string metric_of(const Column& column) {
  return column.is_real() ? "mae" : "accuracy";
}

bool is_ranked(const EventFeed& feed, size_t target) {
  return !feed.column_of(target).is_real() && feed.task().targets[target].column != feed.schema().end_place();
}

/// Without a guess, a label counts as wrong and a real is predicted as its mean. Two unseen labels may
/// differ.
double baseline_score(const Column& column, std::optional<float> guess, float answer) {
  if (!column.is_real()) return guess == answer && answer != kOtherId ? 1 : 0;
  return column.unit() * std::abs(answer - (guess && !std::isnan(*guess) ? *guess : 0));
}

/// The training split's most common label or median, as a cell of Events.
std::optional<float> typical_cell(const Column& column) {
  if (column.median) return column.normalize(*column.median);
  return column.most_common ? std::optional(static_cast<float>(*column.most_common)) : std::nullopt;
}

void add_target_metrics(const EventFeed& feed, const Evaluation& evaluation, size_t target, Metrics& all) {
  const auto sum = [&](size_t which) { return evaluation.tally.extras.at(TargetSums::index(target, which)); };
  const auto mean = [&](size_t which) { return sum(which) / sum(TargetSums::targets); };
  if (sum(TargetSums::targets) == 0) return;
  const Column& column = feed.column_of(target);
  const std::string name = metric_of(column) + "/" + column.name;
  const double last = mean(TargetSums::repeat_last);
  const double typical = typical_cell(column) ? mean(TargetSums::typical_value) : last;
  all.add("loss/" + column.name, evaluation.terms[target].loss_sum / evaluation.tally.counts[target]);
  all.add(name, evaluation.terms[target].metric_sum / sum(TargetSums::targets));
  all.add("baseline_" + name, column.is_real() ? std::min(last, typical) : std::max(last, typical));
  all.add("baseline_last_" + name, last);
  if (typical_cell(column))
    all.add((column.is_real() ? "baseline_median_" : "baseline_most_common_") + name, typical);
  if (feed.shape().targets[target].components > 0)
    all.add("coverage_80/" + column.name, mean(TargetSums::covered));
  for (size_t index = 0; is_ranked(feed, target) && index < kRankingMetrics.size(); ++index) {
    const std::string ranked = std::string(kRankingMetrics[index].name) + "/" + column.name;
    all.add(ranked, mean(TargetSums::ranking + index));
    if (!column.counts.empty()) all.add("baseline_" + ranked, mean(TargetSums::popularity + index));
  }
}

}  // namespace

void TargetSums::add_rank(Sum first, std::optional<int64_t> rank) {
  if (!rank) return;
  if (*rank <= kRankCutoff) {
    sums_[first] += 1;
    sums_[first + 1] += 1 / std::log2(static_cast<double>(*rank + 1));
  }
  sums_[first + 2] += 1 / static_cast<double>(*rank);
}

void TargetSums::add_baselines(const Column& column, float answer, std::optional<float> last_seen) {
  add(targets, 1);
  add(repeat_last, baseline_score(column, last_seen, answer));
  add(typical_value, baseline_score(column, typical_cell(column), answer));
}

Metrics event_metrics(const EventFeed& feed, const Evaluation& evaluation) {
  const size_t count = feed.task().targets.size();
  double max_targets = 0;
  for (size_t target = 0; target < count; ++target)
    max_targets =
        std::max(max_targets, evaluation.tally.extras.at(TargetSums::index(target, TargetSums::targets)));
  Metrics all;
  all.add("loss", evaluation.loss());
  all.add_count("targets", max_targets);
  for (size_t target = 0; target < count; ++target) add_target_metrics(feed, evaluation, target, all);
  return all;
}

bool is_event_metric(const EventFeed& feed, std::string_view name) {
  const std::string_view measure = name.substr(0, name.find('/'));
  for (size_t target = 0; target < feed.task().targets.size(); ++target) {
    const Column& column = feed.column_of(target);
    if (name.substr(measure.size()) != "/" + column.name) continue;
    return measure == "loss" || measure == metric_of(column) ||
           (is_ranked(feed, target) && is_ranking_metric(measure));
  }
  return name == "loss";
}

}  // namespace dew
