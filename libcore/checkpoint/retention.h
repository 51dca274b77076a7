#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/metric.h"
#include "checkpoint/run_folder.h"

namespace dew {

class Settings;

/// What retention knows of a checkpoint.
struct SavedStep {
  MetricValues metrics;
  /// Saved only for its score, so it does not count towards keep_last.
  bool is_for_score = false;
};

/// A run's checkpoints, by step.
using Catalogue = std::map<int64_t, SavedStep>;

/// Reads only headers, and calls `visit` for each. A checkpoint that fails to open has no metrics.
Catalogue read_catalogue(const RunFolder& run, FunctionRef<void(const Checkpoint&)> visit);

/// Which checkpoints a run keeps: the newest, and any that one of these rules selects.
struct Retention {
  int64_t keep_last = 2;
  int64_t keep_every = 0;
  int64_t keep_best = 0;
  Metric best_metric;

  /// From a config's `checkpoint` section. keep_best defaults to 1 if there is a score to rank by.
  static Retention read(Settings& settings, bool has_validation = false,
                        const Metric::Context& context = {.fallback = "loss"});
  /// The rules stored in a checkpoint's config.
  static Retention of(const Checkpoint& checkpoint);

  /// Whether keep_every keeps it. Step 0 of a fine-tune equals its base, so it does not count.
  bool is_milestone(int64_t step) const { return keep_every > 0 && step > 0 && step % keep_every == 0; }
  /// The steps that no rule keeps, ascending.
  std::vector<int64_t> unwanted(const Catalogue& catalogue) const;

  bool operator==(const Retention&) const = default;
};

/// Applies the rules incrementally, at a cost that does not grow with the number of checkpoints.
class RetentionTracker {
 public:
  explicit RetentionTracker(Retention rules) : rules_(std::move(rules)) {}

  /// Whether keep_best would keep a checkpoint with these metrics.
  bool is_among_best(const MetricValues& metrics) const;

  /// Steps must ascend, though the last may repeat. Returns the steps that no rule keeps any longer.
  std::set<int64_t> add(int64_t step, const SavedStep& saved);

 private:
  Retention rules_;
  std::optional<int64_t> newest_;
  std::deque<int64_t> recent_;
  std::set<std::pair<double, int64_t>> best_;  // by cost; of equals, the earlier step wins
  std::set<int64_t> best_steps_;               // includes the best on earlier sets of examples
  int64_t targets_ = 0;                        // of the scores in best_
};

}  // namespace dew
