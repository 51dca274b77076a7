#include <algorithm>

#include "backend/reference/reference.h"

namespace dew::test::reference {
namespace {

// The places of the fields of op::StepScalars and op::GradientCheck.
constexpr int64_t kRateScale = 0;
constexpr int64_t kFirstCorrection = 1;
constexpr int64_t kSecondCorrection = 2;
constexpr int64_t kGradientScale = 0;
constexpr int64_t kGradientNorm = 1;
constexpr int64_t kSkipped = 2;

bool is_skipped(const Tensor& check) {
  return at(check, kSkipped).value != 0;
}

template <class UpdateOp>
void descend(const UpdateOp& op, int64_t index, Real direction) {
  const Real rate = op.rate * at(op.scalars, kRateScale);
  at(op.weights, index) = at(op.weights, index) * (1 - rate * op.weight_decay) - rate * direction;
  if (op.rounded) at(op.rounded, index) = at(op.weights, index);
}

void adamw_on(const op::AdamW& op, int64_t begin, int64_t end) {
  if (is_skipped(op.check)) return;
  for (int64_t i = begin; i < end; ++i) {
    const Real gradient = at(op.gradients, i) * at(op.check, kGradientScale);
    Real& first = at(op.first_moment, i);
    Real& second = at(op.second_moment, i);
    first = op.beta1 * first + (1.0 - op.beta1) * gradient;
    second = op.beta2 * second + (1.0 - op.beta2) * gradient * gradient;
    const Real denominator = sqrt(second * at(op.scalars, kSecondCorrection)) + op.epsilon;
    descend(op, i, first * at(op.scalars, kFirstCorrection) / denominator);
    at(op.gradients, i) = 0;
  }
}

}  // namespace

void run(const op::Clip& op) {
  const Real norm = sqrt(at(op.squares, 0));
  at(op.check, kGradientNorm) = norm;
  if (is_skipped(op.check) || !std::isfinite(norm.value) || !std::isfinite(at(op.loss, 0).value)) {
    at(op.check, kSkipped).value += 1;
    at(op.check, kGradientScale) = anything();
    return;
  }
  const Real ratio = op.max_norm / (norm + 1e-6);
  at(op.check, kGradientScale) = op.max_norm > 0 && ratio.value < 1 ? ratio : 1;
}

void run(const op::AdamW& op) {
  adamw_on(op, 0, op.weights.size());
}

void run(const op::SparseAdamW& op) {
  std::vector<bool> is_listed(op.adamw.weights.rows, !op.rows);
  for (int64_t slot = 0; op.rows && slot < op.rows.rows; ++slot) {
    if (at(op.mask, slot).value != 0) is_listed.at(integer_at(op.rows, slot)) = true;
  }
  const int64_t width = op.adamw.weights.cols;
  for (int64_t row = 0; row < op.adamw.weights.rows; ++row) {
    const Real* gradient = &at(op.adamw.gradients, row, 0);
    if (is_listed[row] && !std::all_of(gradient, gradient + width, [](Real x) { return x.value == 0; }))
      adamw_on(op.adamw, row * width, (row + 1) * width);
  }
}

void run(const op::MuonMomentum& op) {
  if (is_skipped(op.check)) return run(op::Fill{.out = op.direction});
  for (int64_t i = 0; i < op.gradients.size(); ++i) {
    const Real gradient = at(op.gradients, i) * at(op.check, kGradientScale);
    at(op.momentum, i) = op.beta * at(op.momentum, i) + gradient;
    at(op.direction, i) = gradient + op.beta * at(op.momentum, i);
    at(op.gradients, i) = 0;
  }
}

void run(const op::Normalize& op) {
  const int64_t size = op.x.size() / op.batch;
  for (int64_t first = 0; first < op.x.size(); first += size) {
    const Real norm = sqrt(sum(size, [&](int64_t i) { return at(op.x, first + i) * at(op.x, first + i); }));
    for (int64_t i = first; i < first + size; ++i) at(op.out, i) = at(op.x, i) / (norm + 1e-7);
  }
}

void run(const op::MuonApply& op) {
  if (is_skipped(op.check)) return;
  for (int64_t i = 0; i < op.weights.size(); ++i) descend(op, i, op.shape_scale * at(op.direction, i));
}

}  // namespace dew::test::reference
