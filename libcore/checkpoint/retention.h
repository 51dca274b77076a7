#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/run_folder.h"

namespace dew {

class Settings;

/// The metrics of one step, by names such as "val.loss" and "wiki.accuracy".
using MetricValues = std::map<std::string, double>;

/// The metrics that a checkpoint records.
MetricValues metrics_of(const CheckpointInfo& info);

/// A metric to rank checkpoints by. Its name is SUITE.MEASURE.
struct Metric {
  /// What a config's other sections decide.
  struct Context {
    std::string answers_suite;
    std::string fallback;  // the measure where none is given
  };

  std::string name = "val.loss";

  /// A bare MEASURE means that of the validation split, or of `answers_suite` where it is a measure of
  /// answers. Nothing if the measure is unknown.
  static std::optional<Metric> parse(const std::string& text, const std::string& answers_suite = "");
  static Metric read(Settings& settings, const std::string& key, const Context& context);
  static constexpr auto kForm =
      "loss, perplexity, bits_per_byte, accuracy, mae, mse, reward_accuracy, f1, calibration_error, "
      "exact_match "
      "or valid_json, or for a table's column loss/NAME, accuracy/NAME, mae/NAME, mse/NAME, "
      "hit_rate_10/NAME, "
      "ndcg_10/NAME or mrr/NAME, alone or after a suite's name and a dot";

  std::string suite() const;
  std::string measure() const { return name.substr(suite().size() + 1); }
  bool is_of_answers() const { return measure() == "exact_match" || measure() == "valid_json"; }
  /// Whether higher values of a measure are better.
  static bool rises(std::string_view measure);
  /// The metric's value, negated if necessary so that lower is better.
  std::optional<double> cost(const MetricValues& metrics) const;
  /// The number of targets that it was measured on, or 0 if unrecorded. Scores of different examples are not
  /// comparable.
  int64_t targets(const MetricValues& metrics) const;

  bool operator==(const Metric&) const = default;
};

constexpr bool are_same_examples(int64_t targets, int64_t other_targets) {
  return targets == other_targets || targets == 0 || other_targets == 0;
}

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
