#pragma once

#include <cmath>
#include <span>
#include <vector>

namespace dew {

/// The distribution that one row of op::LogisticMixture's parameters stands for. All that lies below `lowest`
/// counts as `lowest`.
class LogisticMixture {
 public:
  /// `parameters` has three for each component, and no padding.
  explicit LogisticMixture(std::span<const float> parameters, double lowest = -INFINITY);

  double mean() const;
  /// `share` is between 0 and 1.
  double quantile(double share) const;
  /// Whether the central interval that holds `share` of the mass includes `value`.
  bool covers(double value, double share) const;
  /// From two numbers in [0, 1). A temperature above 0 divides the logits and multiplies the scales.
  double draw(double temperature, double for_component, double for_value) const;

 private:
  struct Component {
    double weight = 0;
    double location = 0;
    double scale = 0;
  };

  double mass_below(double value) const;

  std::vector<Component> components_;
  double lowest_;
};

/// The share of the interval whose coverage is a metric.
constexpr double kScoredInterval = 0.8;

}  // namespace dew
