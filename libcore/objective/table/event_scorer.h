#pragma once

#include <functional>
#include <vector>

#include "objective/evaluation.h"
#include "objective/table/event_choice.h"
#include "objective/table/event_questions.h"
#include "objective/table/event_stages.h"
#include "objective/table/scored_views.h"

namespace dew {

/// Scores the events that `predict` would write, and the distributions behind them.
class EventScorer {
 public:
  using Listener = std::function<void(const EventLikelihood&)>;

  /// The feed and the weights must outlive it.
  EventScorer(const EventFeed& feed, Weights& weights, int64_t batch);

  int64_t batch() const { return passes_.batch(); }
  /// Scores at most batch() examples of `views`. The totals get a term for each target.
  void add(const ScoredViews& views, std::span<const int64_t> examples, Evaluation& totals,
           const Listener& listener = nullptr);

 private:
  struct Batch;

  Batch read(const ScoredViews& views, std::span<const int64_t> examples);
  void find_seen(const ScoredViews& views, size_t target, Batch& batch) const;
  void score_target(size_t target, Batch& batch, Evaluation& totals);
  std::optional<int64_t> popularity_rank(size_t target, int32_t id, std::span<const int32_t> seen) const;

  const EventFeed& feed_;
  EventPasses passes_;
  EventHeads heads_;
  std::vector<std::vector<int32_t>> popularity_;  // [target][id]: the rank by count in training
};

}  // namespace dew
