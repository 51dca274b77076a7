#define HWY_TARGET_INCLUDE "backend/cpu/optimizer.cpp"
#include "backend/cpu/per_target-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

template <class Fields>
Fields read(const Tensor& tensor) {
  static_assert(sizeof(Fields) == Fields::kWidth * sizeof(float));
  Fields fields;
  std::memcpy(static_cast<void*>(&fields), tensor.data, sizeof(Fields));
  return fields;
}

void adamw_on(const op::AdamW& op, int64_t begin, int64_t end) {
  const auto check = read<op::GradientCheck>(op.check);
  const auto step = read<op::StepScalars>(op.scalars);
  const float rate = op.rate * step.rate_scale;
  auto* weights = op.weights.as<float>();
  Bf16* rounded = rows_of<Bf16>(op.rounded).data;
  auto* gradients = op.gradients.as<float>();
  auto* firsts = op.first_moment.as<float>();
  auto* seconds = op.second_moment.as<float>();
  const Vec scale = splat(check.gradient_scale);
  const Vec beta1 = splat(op.beta1);
  const Vec beta2 = splat(op.beta2);
  const Vec epsilon = splat(op.epsilon);
  const Vec correction = splat(step.second_correction);
  const Vec step_size = splat(rate * step.first_correction);
  const Vec decay = splat(1 - rate * op.weight_decay);
  each_vector(begin, end, [&](auto at) {
    const Vec gradient = at.load(gradients) * scale;
    const Vec first = hn::MulAdd(beta1, at.load(firsts), (splat(1) - beta1) * gradient);
    const Vec second = hn::MulAdd(beta2, at.load(seconds), (splat(1) - beta2) * gradient * gradient);
    const Vec direction = first / (hn::Sqrt(second * correction) + epsilon);
    const Vec updated = hn::NegMulAdd(step_size, direction, at.load(weights) * decay);
    at.store(weights, updated);
    if (rounded) at.store(rounded, updated);
    at.store(firsts, first);
    at.store(seconds, second);
    at.store(gradients, splat(0));
  });
}

}  // namespace

void run(const op::Clip& op, const Context& /*context*/) {
  auto check = read<op::GradientCheck>(op.check);
  const float norm = std::sqrt(*op.squares.as<float>());
  check.gradient_norm = norm;
  check.gradient_scale = op.max_norm == 0 ? 1 : std::min(1.F, op.max_norm / (norm + 1e-6F));
  if (check.skipped != 0 || !std::isfinite(norm) || !std::isfinite(*op.loss.as<float>())) ++check.skipped;
  std::memcpy(op.check.data, &check, sizeof(check));
}

void run(const op::AdamW& op, const Context& /*context*/) {
  if (read<op::GradientCheck>(op.check).skipped != 0) return;
  for_elements(op.weights.size(), [&](int64_t begin, int64_t end) { adamw_on(op, begin, end); });
}

void run(const op::SparseAdamW& op, const Context& /*context*/) {
  if (read<op::GradientCheck>(op.adamw.check).skipped != 0) return;
  const int64_t width = op.adamw.weights.cols;
  for_rows({op.rows ? op.rows.rows : op.adamw.weights.rows, width}, [&](int64_t begin, int64_t end) {
    for (int64_t slot = begin; slot < end; ++slot) {
      if (op.rows && op.mask.as<float>()[slot] == 0) continue;
      const int64_t row = op.rows ? op.rows.as<int32_t>()[slot] : slot;
      const float* gradient = rows_of(op.adamw.gradients)[row];
      if (std::any_of(gradient, gradient + width, [](float value) { return value != 0; }))
        adamw_on(op.adamw, row * width, (row + 1) * width);
    }
  });
}

void run(const op::MuonMomentum& op, const Context& context) {
  const auto check = read<op::GradientCheck>(op.check);
  if (check.skipped != 0) return run(op::Fill{.out = op.direction}, context);
  with_element_type(op.direction, [&]<class T>() {
    for_elements(op.direction.size(), [&](int64_t begin, int64_t end) {
      auto* gradients = op.gradients.as<float>();
      auto* momenta = op.momentum.as<float>();
      auto* directions = op.direction.as<T>();
      const Vec scale = splat(check.gradient_scale);
      const Vec beta = splat(op.beta);
      each_vector(begin, end, [&](auto at) {
        const Vec gradient = at.load(gradients) * scale;
        const Vec momentum = hn::MulAdd(beta, at.load(momenta), gradient);
        at.store(momenta, momentum);
        at.store(gradients, splat(0));
        at.store(directions, hn::MulAdd(beta, momentum, gradient));
      });
    });
  });
}

void run(const op::MuonApply& op, const Context& /*context*/) {
  if (read<op::GradientCheck>(op.check).skipped != 0) return;
  const float rate = op.rate * read<op::StepScalars>(op.scalars).rate_scale;
  with_element_type(op.direction, [&]<class T>() {
    for_elements(op.weights.size(), [&](int64_t begin, int64_t end) {
      auto* weights = op.weights.as<float>();
      Bf16* rounded = rows_of<Bf16>(op.rounded).data;
      const T* directions = op.direction.as<T>();
      const Vec decay = splat(1 - rate * op.weight_decay);
      const Vec step_size = splat(-rate * op.shape_scale);
      each_vector(begin, end, [&](auto at) {
        const Vec updated = hn::MulAdd(decay, at.load(weights), step_size * at.load(directions));
        at.store(weights, updated);
        if (rounded) at.store(rounded, updated);
      });
    });
  });
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
