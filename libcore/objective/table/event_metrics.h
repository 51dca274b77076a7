#pragma once

#include <optional>
#include <string_view>

#include "objective/evaluation.h"
#include "objective/metrics.h"
#include "objective/table/event_feed.h"

namespace dew {

/// One target's sums, which lie in Tally::extras. Its loss and its hits or absolute errors are its term's.
class TargetSums {
 public:
  enum Sum : uint8_t {
    targets,
    // Of a baseline: hits, or absolute errors in the table's units.
    repeat_last,
    typical_value,
    covered,
    // The model's hit rate, NDCG and MRR, and then the same for ranking by popularity.
    ranking,
    popularity = ranking + 3,
    count = popularity + 3,
  };

  static size_t index(size_t target, size_t sum) { return target * count + sum; }

  TargetSums(Tally& tally, size_t target) : sums_(std::span(tally.extras).subspan(index(target, 0), count)) {}

  void add(Sum sum, double value) { sums_[sum] += value; }
  /// `first` is `ranking` or `popularity`.
  void add_rank(Sum first, std::optional<int64_t> rank);
  /// Counts a target, and scores the two baselines that guess its value.
  void add_baselines(const Column& column, float answer, std::optional<float> last_seen);

 private:
  std::span<double> sums_;
};

Metrics event_metrics(const EventFeed& feed, const Evaluation& evaluation);
/// Whether event_metrics() has it, and it is no baseline or coverage.
bool is_event_metric(const EventFeed& feed, std::string_view name);

}  // namespace dew
