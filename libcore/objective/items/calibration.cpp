#include "objective/items/calibration.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace dew {
namespace {

constexpr size_t kCalibrationBins = 15;
constexpr size_t kTemperatureTrials = 48;  // 5% apart
/// The sums start with each type's count. Then come a count and the errors for each confidence level, surest
/// first, which give the risk-coverage curve.
constexpr size_t kRiskCoverageStart = kQuestionTypeNames.size();
constexpr size_t kConfidenceLevels = 256;
constexpr double kLevelsPerNat = 16;

size_t confidence_level(double confidence) {
  const double nats = -std::log(std::max(1 - confidence, 1e-30));
  return kConfidenceLevels - 1 - std::min(static_cast<size_t>(nats * kLevelsPerNat), kConfidenceLevels - 1);
}

/// The mean, over every number of answers that may be kept, of the error rate among the surest.
double risk_coverage_area(std::span<const double> levels) {
  double kept = 0;
  double errors = 0;
  double area = 0;
  for (size_t level = 0; level < kConfidenceLevels; ++level) {
    const double count = levels[2 * level];
    if (count == 0) continue;
    const auto steps = static_cast<int64_t>(std::ceil(count));  // a mixture's counts have fractions
    for (int64_t step = 0; step < steps; ++step) {
      kept += count / static_cast<double>(steps);
      errors += levels[2 * level + 1] / static_cast<double>(steps);
      area += errors / kept * count / static_cast<double>(steps);
    }
  }
  return area / kept;
}

}  // namespace

std::vector<double> option_probabilities(std::span<const float> scores, double temperature) {
  const double largest = std::ranges::max(scores);
  std::vector<double> probabilities;
  for (const float score : scores) probabilities.push_back(std::exp((score - largest) / temperature));
  const double total = std::accumulate(probabilities.begin(), probabilities.end(), 0.0);
  for (double& probability : probabilities) probability /= total;
  return probabilities;
}

Calibration::Calibration(const std::optional<Temperatures>& given) {
  for (size_t type = 0; type < trials_.size(); ++type) {
    if (given) trials_[type] = {(*given)[type]};
    for (size_t trial = 0; !given && trial < kTemperatureTrials; ++trial) {
      const double temperature = 0.5 * std::pow(10, static_cast<double>(trial) / (kTemperatureTrials - 1));
      trials_[type].push_back(std::round(1000 * temperature) / 1000);
    }
  }
}

size_t Calibration::place_of(size_t type, size_t trial) const {
  return kRiskCoverageStart + 2 * kConfidenceLevels +
         (type * trials_.front().size() + trial) * (1 + kCalibrationBins);
}

void Calibration::add(QuestionType question, std::span<const float> scores, std::span<const float> targets,
                      std::vector<double>& sums) const {
  const auto type = static_cast<size_t>(question);
  sums.resize(place_of(trials_.size(), 0));
  sums[type] += 1;
  const size_t answer = std::ranges::max_element(scores) - scores.begin();
  // A temperature that is still being fitted cannot order the answers.
  const double ordering = trials_[type].size() == 1 ? trials_[type].front() : 1;
  const size_t level =
      kRiskCoverageStart + 2 * confidence_level(option_probabilities(scores, ordering)[answer]);
  sums[level] += 1;
  sums[level + 1] += 1 - targets[answer];
  for (size_t trial = 0; trial < trials_[type].size(); ++trial) {
    const std::vector<double> probabilities = option_probabilities(scores, trials_[type][trial]);
    double* own = &sums[place_of(type, trial)];
    for (size_t option = 0; option < targets.size(); ++option)
      own[0] -= targets[option] * std::log(std::max(probabilities[option], 1e-300));
    const double confidence = probabilities[answer];
    if (!std::isfinite(confidence)) continue;  // the loss shows it
    own[1 + std::min(static_cast<size_t>(confidence * kCalibrationBins), kCalibrationBins - 1)] +=
        confidence - targets[answer];
  }
}

void Calibration::report(std::span<const double> sums, Metrics& metrics) const {
  if (sums.empty()) return;
  std::array<double, kCalibrationBins> gaps{};
  Metrics temperatures;
  for (size_t type = 0; type < trials_.size(); ++type) {
    if (sums[type] == 0) continue;
    size_t best = 0;
    for (size_t trial = 1; trial < trials_[type].size(); ++trial) {
      if (sums[place_of(type, trial)] < sums[place_of(type, best)]) best = trial;
    }
    temperatures.add(std::string("temperature/") + kQuestionTypeNames.at(type), trials_[type][best]);
    for (size_t bin = 0; bin < kCalibrationBins; ++bin) gaps[bin] += sums[place_of(type, best) + 1 + bin];
  }
  double error = 0;
  for (const double gap : gaps) error += std::abs(gap);
  metrics.add("calibration_error",
              error / std::accumulate(sums.begin(), sums.begin() + kRiskCoverageStart, 0.0));
  metrics.add("aurc", risk_coverage_area(sums.subspan(kRiskCoverageStart)));
  metrics.scalars.insert(metrics.scalars.end(), temperatures.scalars.begin(), temperatures.scalars.end());
}

}  // namespace dew
