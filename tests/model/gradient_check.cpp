#include "model/gradient_check.h"

#include <cmath>
#include <numeric>

#include "objective/graph_scorer.h"
#include "support/catch.h"

namespace dew::test {

double loss_of(const Objective& objective, Weights& weights, std::span<const Example> batch) {
  GraphScorer scorer(objective, weights, std::ssize(batch));
  Evaluation totals;
  scorer.add_batch(std::ssize(batch), objective.fill(scorer.inputs(), batch), totals);
  return totals.loss();
}

Arrays gradients_of(const Objective& objective, Weights& weights, std::span<const Example> batch,
                    StepOptions options) {
  Learner learner(objective, weights, options);
  learner.accumulate(1, batch);
  return read_pool(weights, pools::kGradients);
}

void check_by_differences(const Objective& objective, Weights& weights, std::span<const Example> batch,
                          const Arrays& gradients) {
  constexpr double kStep = 4e-3;
  for (const auto& entry : gradients) {
    INFO(entry.first);
    const std::vector<float>& gradient = entry.second;
    const double norm =
        std::sqrt(std::inner_product(gradient.begin(), gradient.end(), gradient.begin(), 0.0));
    REQUIRE(norm > 0);
    const auto loss_after = [&](double distance) {
      weights.edit([&](std::span<float> flat) {
        const std::span<float> values = part_of(flat, weights.layout().at(entry.first));
        for (size_t index = 0; index < values.size(); ++index)
          values[index] += static_cast<float>(distance * gradient[index] / norm);
      });
      return loss_of(objective, weights, batch);
    };
    const double above = loss_after(kStep);
    const double below = loss_after(-2 * kStep);
    loss_after(kStep);
    CHECK((above - below) / (2 * kStep) == Approx(norm).epsilon(0.01).margin(1e-4));
  }
}

}  // namespace dew::test
