#include <algorithm>

#include "backend/reference/reference.h"

namespace dew::test::reference {
namespace {

Real logistic(Real x) {
  return x.value < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
}

/// log(1 + e^x). Its error is relative even where it is tiny, since a narrow component's scale is made of it.
Real softplus(Real x) {
  const Real power = exp(x.value < 0 ? x : -x);
  const double tail = std::log1p(power.value);
  return (x.value < 0 ? 0 : x) + Real(tail, power.error + kSlack * tail);
}

std::vector<Real> softmax(std::vector<Real> scores) {
  const Real total = log_sum_exp(scores);
  for (Real& score : scores) score = exp(score - total);
  return scores;
}

/// The log-likelihood of a value under one logistic distribution, and its slopes.
struct Likelihood {
  Real log, by_location, by_raw_scale;
};

Likelihood likelihood_of(Real value, bool is_censored, Real location, Real raw_scale) {
  const Real scale = op::LogisticMixture::kMinScale + softplus(raw_scale);
  const Real z = (value - location) / scale;
  // The CDF is logistic(z), and the density logistic(z) logistic(-z) / scale.
  const Real by_z = is_censored ? logistic(-z) : logistic(-z) - logistic(z);
  return {.log = is_censored ? -softplus(-z) : -softplus(-z) - softplus(z) - log(scale),
          .by_location = -by_z / scale,
          .by_raw_scale = -(by_z * z + (is_censored ? 0 : 1)) / scale * logistic(raw_scale)};
}

void clear_row(const Tensor& tensor, int64_t row) {
  std::fill_n(&at(tensor, row, 0), tensor.cols, 0);
}

}  // namespace

void run(const op::SampledSoftmax& op) {
  for (int64_t row = 0; row < op.logits.rows; ++row) {
    const Real weight = at(op.weights, row);
    std::vector<Real> scores = {sum(
        op.hidden.cols, [&](int64_t col) { return at(op.hidden, row, col) * at(op.target_rows, row, col); })};
    std::vector<int64_t> rivals;
    for (int64_t col = 0; col < op.logits.cols; ++col) {
      if (integer_at(op.negatives, col) == integer_at(op.targets, row)) continue;
      rivals.push_back(col);
      scores.push_back(at(op.logits, row, col) - at(op.corrections, col));
    }
    for (const Tensor& result : {op.logits, op.losses, op.d_target}) clear_row(result, row);
    if (weight.value == 0) continue;

    const std::vector<Real> shares = softmax(scores);
    const Real factor = at(op.scale, 0) * weight;
    at(op.losses, row) = weight * (log_sum_exp(scores) - scores.front());
    at(op.d_target, row) = factor * (shares.front() - 1);
    for (size_t index = 1; const int64_t col : rivals) at(op.logits, row, col) = factor * shares[index++];
  }
}

void run(const op::LogisticMixture& op) {
  const int64_t count = op.components;
  for (int64_t row = 0; row < op.parameters.rows; ++row) {
    Real* parameters = &at(op.parameters, row, 0);
    const Real weight = at(op.weights, row);
    const bool is_censored = at(op.targets, row).value <= op.lowest;
    const std::vector<Real> logits(parameters, parameters + count);
    std::vector<Likelihood> parts;
    std::vector<Real> scores;
    for (int64_t k = 0; k < count; ++k) {
      parts.push_back(likelihood_of(is_censored ? op.lowest : at(op.targets, row), is_censored,
                                    parameters[count + k], parameters[2 * count + k]));
      scores.push_back(logits[k] + parts.back().log);
    }
    at(op.losses, row) = weight.value == 0 ? 0 : weight * (log_sum_exp(logits) - log_sum_exp(scores));
    if (op.scale) clear_row(op.parameters, row);
    if (!op.scale || weight.value == 0) continue;

    const std::vector<Real> prior = softmax(logits);
    const std::vector<Real> posterior = softmax(scores);
    const Real factor = at(op.scale, 0) * weight;
    for (int64_t k = 0; k < count; ++k) {
      parameters[k] = factor * (prior[k] - posterior[k]);
      parameters[count + k] = -factor * posterior[k] * parts[k].by_location;
      parameters[2 * count + k] = -factor * posterior[k] * parts[k].by_raw_scale;
    }
  }
}

}  // namespace dew::test::reference
