#include "objective/table/mixture.h"

#include <algorithm>

#include "backend/ops/table_loss_ops.h"

namespace dew {
namespace {

double softplus(double x) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

double logit(double share) {
  return std::log(share / (1 - share));
}

}  // namespace

LogisticMixture::LogisticMixture(std::span<const float> parameters, double lowest)
    : components_(parameters.size() / 3), lowest_(lowest) {
  const size_t count = components_.size();
  const double largest = std::ranges::max(parameters.first(count));
  double total = 0;
  for (size_t k = 0; k < count; ++k) {
    components_[k] = {std::exp(parameters[k] - largest), parameters[count + k],
                      op::LogisticMixture::kMinScale + softplus(parameters[2 * count + k])};
    total += components_[k].weight;
  }
  for (Component& one : components_) one.weight /= total;
}

double LogisticMixture::mean() const {
  double sum = 0;
  for (const auto& [weight, location, scale] : components_)
    sum += weight * (location + (std::isinf(lowest_) ? 0 : scale * softplus((lowest_ - location) / scale)));
  return sum;
}

double LogisticMixture::mass_below(double value) const {
  double mass = 0;
  for (const auto& [weight, location, scale] : components_)
    mass += weight / (1 + std::exp((location - value) / scale));
  return mass;
}

/// Bisects between the components' own quantiles, which enclose the mixture's.
double LogisticMixture::quantile(double share) const {
  constexpr double kTolerance = 1e-7;
  double low = INFINITY;
  double high = -INFINITY;
  for (const Component& one : components_) {
    low = std::min(low, one.location + one.scale * logit(share));
    high = std::max(high, one.location + one.scale * logit(share));
  }
  while (high - low > kTolerance * (1 + std::abs(low))) {
    const double middle = (low + high) / 2;
    (mass_below(middle) < share ? low : high) = middle;
  }
  return std::max((low + high) / 2, lowest_);
}

bool LogisticMixture::covers(double value, double share) const {
  const double tail = (1 - share) / 2;
  const double mass = mass_below(std::max(value, lowest_));
  return mass >= tail && (mass <= 1 - tail || value <= lowest_);
}

double LogisticMixture::draw(double temperature, double for_component, double for_value) const {
  const double largest = std::ranges::max(components_, {}, &Component::weight).weight;
  std::vector<double> ends;
  ends.reserve(components_.size());
  for (double total = 0; const Component& one : components_)
    ends.push_back(total += std::pow(one.weight / largest, 1 / temperature));
  const auto end = std::upper_bound(ends.begin(), ends.end() - 1, for_component * ends.back());
  const Component& drawn = components_[end - ends.begin()];
  const double share = std::max(for_value, 0x1p-53);
  return std::max(drawn.location + temperature * drawn.scale * logit(share), lowest_);
}

}  // namespace dew
