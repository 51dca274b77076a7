#pragma once

#include <array>
#include <span>
#include <vector>

#include "data/items/item_schema.h"
#include "objective/metrics.h"

namespace dew {

std::vector<double> option_probabilities(std::span<const float> scores, double temperature);

/// Measures how well a decision model is calibrated, and fits the temperature of each type of
/// question. It keeps only sums, for each temperature that it tries, so that ranks and resumed passes can add
/// theirs.
class Calibration {
 public:
  using Temperatures = std::array<double, kQuestionTypeNames.size()>;

  /// With no temperatures given, it tries those from 0.5 to 5.
  explicit Calibration(const std::optional<Temperatures>& given);

  void add(QuestionType question, std::span<const float> scores, std::span<const float> targets,
           std::vector<double>& sums) const;
  /// calibration_error, aurc, and temperature/TYPE for each type that was seen.
  void report(std::span<const double> sums, Metrics& metrics) const;

 private:
  /// Where the sums of one temperature start: its log loss, then each bin's confidence less its accuracy.
  size_t place_of(size_t type, size_t trial) const;

  std::array<std::vector<double>, kQuestionTypeNames.size()> trials_;
};

}  // namespace dew
