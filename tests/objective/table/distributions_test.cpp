#include <algorithm>
#include <cmath>
#include <numeric>

#include "objective/table/mixture.h"
#include "objective/table/negative_sampler.h"
#include "objective/table/real_scale.h"
#include "support/catch.h"

namespace dew::test {
namespace {

/// Some are narrow, far apart, or have much of their mass below `lowest`.
struct DrawnMixture {
  explicit DrawnMixture(uint64_t seed)
      : count(1 + Random(seed).below(seed % 3 == 0 ? 32 : 4, 0)),
        lowest(seed % 2 == 0 ? -INFINITY : Random(seed).normal(1)) {
    for (size_t index = 0; index < 3 * count; ++index)
      parameters.push_back(2 * Random(seed).fork("parameters").normal(index));
  }

  LogisticMixture made() const { return LogisticMixture(parameters, lowest); }

  double cdf(double value, double temperature = 1) const {
    double mass = 0;
    double total = 0;
    for (size_t k = 0; k < count; ++k) {
      const double weight = std::exp(parameters[k] / temperature);
      const double scale = temperature * (0.003 + std::log(1 + std::exp(double{parameters[2 * count + k]})));
      mass += weight * (1 + std::tanh((value - parameters[count + k]) / (2 * scale))) / 2;
      total += weight;
    }
    return value < lowest ? 0 : mass / total;
  }

  size_t count;
  double lowest;
  std::vector<float> parameters;
};

}  // namespace

TEST_CASE("a mixture's quantiles invert its CDF and bound the values that it covers") {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    INFO(seed);
    const DrawnMixture drawn(seed);
    const LogisticMixture mixture = drawn.made();
    for (const double share : {1e-6, 0.1, 0.5, 0.9, 0.999}) {
      const double value = mixture.quantile(share);
      const double step = 1e-6 * (1 + std::abs(value));
      CHECK((drawn.cdf(value - step) <= share && share <= drawn.cdf(value + step)));
    }
    const double low = mixture.quantile(0.1);
    const double high = mixture.quantile(0.9);
    for (const double near : {low - 1e-4, low + 1e-4, high - 1e-4, high + 1e-4}) {
      const double value = std::max(near, drawn.lowest);
      CHECK(mixture.covers(value, 0.8) == (low <= value && value <= high));
    }
  }
}

TEST_CASE("a mixture's mean is the integral of its quantiles") {
  constexpr int kSteps = 1000;
  for (uint64_t seed = 0; seed < 12; ++seed) {
    INFO(seed);
    const LogisticMixture mixture = DrawnMixture(seed).made();
    double sum = 0;
    for (int step = 0; step < kSteps; ++step) sum += mixture.quantile((step + 0.5) / kSteps);
    CHECK(mixture.mean() == Approx(sum / kSteps).margin(0.005));
  }
}

TEST_CASE("a mixture's draws follow its CDF at any temperature") {
  constexpr int kDraws = 4000;
  for (uint64_t seed = 0; seed < 12; ++seed) {
    const DrawnMixture drawn(seed);
    const LogisticMixture mixture = drawn.made();
    for (const double temperature : {0.4, 1.0, 2.0}) {
      INFO(seed << " at " << temperature);
      std::vector<double> values(kDraws);
      for (uint64_t index = 0; double& value : values) {
        value = mixture.draw(temperature, Random(seed).uniform(index), Random(~seed).uniform(index));
        ++index;
      }
      std::ranges::sort(values);
      CHECK(values.front() >= drawn.lowest);
      double distance = 0;
      for (int index = 0; index < kDraws; index += 20) {
        const auto below =
            static_cast<double>(std::ranges::upper_bound(values, values[index]) - values.begin());
        distance = std::max(distance, std::abs(below / kDraws - drawn.cdf(values[index], temperature)));
      }
      CHECK(distance < 2.2 / std::sqrt(kDraws));  // Kolmogorov's bound, for one case in 10,000
    }
    for (const double edge : {0.0, std::nextafter(1.0, 0.0)})
      CHECK(std::isfinite(mixture.draw(1e-9, edge, edge)));
  }
}

TEST_CASE("a real's scale gives its values back and nothing below its lowest") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    INFO(seed);
    const Random random(seed);
    const double unit = std::exp(6 * random.normal(0));
    const Column column{.type = Column::Type::real, .mean = unit * 3 * random.uniform(1), .deviation = unit};
    RealScale scale;
    if (seed % 2 == 1)
      scale.log = {unit * std::exp(-8 * random.uniform(2)), 5 * random.uniform(3), 0.5 + random.uniform(4)};
    if (seed % 3 > 0) scale.lowest = seed % 3 == 1 ? 0 : unit / 1024;

    for (const double value : {unit / 100, unit, 1000 * unit}) {
      const double back = scale.value(column, scale.scaled(column, column.normalize(value)));
      CHECK(std::abs(back - value) <= 2e-6 * (value + unit));
    }
    for (const double far : {-1e30, 1e30}) CHECK(std::isfinite(column.normalize(scale.value(column, far))));
    CHECK(std::isnan(scale.scaled(column, NAN)));
    if (!scale.lowest) continue;
    CHECK(scale.value(column, -1e30) == *scale.lowest);
    // A 0 is censored, and comes back exactly.
    CHECK(scale.scaled(column, column.normalize(0)) <= scale.scaled_lowest(column));
    CHECK(scale.value(column, scale.scaled(column, column.normalize(0))) == *scale.lowest);
  }
}

TEST_CASE("negatives are drawn half by their counts and half evenly as their corrections state") {
  constexpr int64_t kDraws = 40'000;
  const Column column{.labels = {"a", "b", "c", "d", "e"},
                      .counts = GENERATE(std::vector<int64_t>{900, 0, 1, 69, 30}, std::vector<int64_t>{})};
  std::vector<double> shares(column.classes(), (column.counts.empty() ? 1.0 : 0.5) / 8);
  for (size_t id = kFirstLabelId; const int64_t count : column.counts)
    shares[id++] += static_cast<double>(count) / 2000;

  const NegativeSampler sampler("item", column, kDraws);
  const ParameterLayout layout({}, 1);
  Builder builder(layout, {});
  sampler.declare(builder);
  const Graph graph = builder.finish();
  Inputs inputs(graph);
  sampler.fill(inputs, Random(7));
  const std::span<const float> corrections = inputs.get<float>("item.corrections");
  std::vector<double> drawn(column.classes());
  double worst = 0;
  for (size_t index = 0; const int32_t id : inputs.get<int32_t>("item.negatives")) {
    drawn.at(id) += 1;
    worst = std::max(worst, std::abs(corrections[index++] - std::log(kDraws * shares[id])));
  }
  CHECK(worst < 1e-6);
  for (size_t id = 0; id < shares.size(); ++id)
    CHECK(std::abs(drawn[id] - kDraws * shares[id]) < 4 * std::sqrt(kDraws * shares[id]));
}

}  // namespace dew::test
