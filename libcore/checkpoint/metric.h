#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/checkpoint_info.h"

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
      "exact_match or valid_json, or for a table's column loss/NAME, accuracy/NAME, mae/NAME, mse/NAME, "
      "hit_rate_10/NAME, ndcg_10/NAME or mrr/NAME, alone or after a suite's name and a dot";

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

}  // namespace dew
