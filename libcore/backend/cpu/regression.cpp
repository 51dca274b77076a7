#define HWY_TARGET_INCLUDE "backend/cpu/regression.cpp"
#include "backend/cpu/per_target-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

/// Rows are a few numbers long, so vectors would gain nothing.
template <class T>
void regress_row(const op::Regression& op, int64_t row) {
  T* estimates = rows_of<T>(op.estimates)[row];
  const float* targets = rows_of(op.targets)[row];
  const float weight = op.weights.as<float>()[row] / static_cast<float>(op.targets.cols);
  const int64_t scored = weight == 0 ? 0 : op.targets.cols;
  const float factor = op.scale ? *op.scale.as<float>() * weight : 0;
  double distance = 0;
  double squares = 0;
  for (int64_t col = 0; col < scored; ++col) {
    const float error = widened(estimates[col]) - targets[col];
    distance += std::abs(error);
    squares += error * error;
    const float sign = error == 0 ? 0 : std::copysign(1.F, error);
    if (op.scale) estimates[col] = narrowed<T>(factor * (op.absolute ? sign : 2 * error));
  }
  if (op.scale) std::fill(estimates + scored, estimates + op.estimates.cols, T{0});
  op.losses.as<float>()[row] = weight * static_cast<float>(op.absolute ? distance : squares);
  if (op.distances) op.distances.as<float>()[row] = weight * static_cast<float>(distance);
}

}  // namespace

void run(const op::Regression& op, const Context& /*context*/) {
  with_element_type(op.estimates, [&]<class T>() {
    for_rows(op.estimates.shape(), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) regress_row<T>(op, row);
    });
  });
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
