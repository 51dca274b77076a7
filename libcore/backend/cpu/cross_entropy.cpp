#define HWY_TARGET_INCLUDE "backend/cpu/cross_entropy.cpp"
#include "backend/cpu/per_target-inl.h"

#include "backend/cpu/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

struct Score {
  float loss = 0;
  float hit = 0;
};

Score score_row(const op::CrossEntropy& op, int64_t row, float* logits) {
  const float weight = op.weights.as<float>()[row];
  if (weight == 0) {
    if (op.scale) std::fill_n(logits, op.logits.cols, 0.F);
    return {};
  }
  const int32_t target = op.targets.as<int32_t>()[row];
  const float target_logit = logits[target];
  const float maximum = largest(logits, op.classes);
  const bool hit = op.hits && target_logit == maximum && largest(logits, target) < maximum;
  const float sum = sum_exp(logits, maximum, op.scale ? logits : nullptr, op.classes);
  if (op.scale) {
    const float factor = *op.scale.as<float>() * weight;
    const float d_target_logit = (logits[target] / sum - 1) * factor;
    scale_row(logits, factor / sum, logits, op.classes);
    logits[target] = d_target_logit;
    std::fill(logits + op.classes, logits + op.logits.cols, 0.F);
  }
  return {.loss = weight * (std::log(sum) + (maximum - target_logit)), .hit = hit ? 1.F : 0};
}

/// (row - maximum) / temperature: log-probabilities up to a constant.
struct ShiftedLogits {
  const float* row;
  float maximum;
  float inverse_temperature;

  template <class At>
  HWY_INLINE Vec load(At at) const {
    return (at.load(row) - splat(maximum)) * splat(inverse_temperature);
  }
};

float kl_divergence_row(const op::KlDivergence& op, int64_t row, float* logits, const float* teacher_logits) {
  const float weight = op.weights.as<float>()[row];
  if (weight == 0) {
    if (op.scale) std::fill_n(logits, op.logits.cols, 0.F);
    return 0;
  }
  const auto shifted = [&](const float* x) {
    return ShiftedLogits{x, largest(x, op.classes), 1 / op.temperature};
  };
  const ShiftedLogits teacher = shifted(teacher_logits);
  const ShiftedLogits student = shifted(logits);
  double p_sum = 0;
  double q_sum = 0;
  double gap_sum = 0;  // of p * (log p - log q), with neither divided by its sum
  for (int64_t begin = 0; begin < op.classes; begin += kSumBlock) {
    Vec ps = splat(0);
    Vec qs = splat(0);
    Vec gaps = splat(0);
    each_vector(begin, std::min(op.classes, begin + kSumBlock), [&](auto at) {
      const Vec log_p = teacher.load(at);
      const Vec log_q = student.load(at);
      const Vec p = at.pad(exp(log_p), 0);
      const Vec q = at.pad(exp(log_q), 0);
      if (op.scale) at.store(logits, q);
      ps += p;
      qs += q;
      gaps += hn::IfThenZeroElse(p == splat(0), p * (log_p - log_q));  // 0 log 0 is 0
    });
    p_sum += sum_of(ps);
    q_sum += sum_of(qs);
    gap_sum += sum_of(gaps);
  }
  if (op.scale) {
    const float factor = *op.scale.as<float>() * weight / op.temperature;
    const Vec p_factor = splat(static_cast<float>(factor / p_sum));
    const Vec q_factor = splat(static_cast<float>(factor / q_sum));
    each_vector(op.classes, [&](auto at) {
      at.store(logits, at.load(logits) * q_factor - exp(teacher.load(at)) * p_factor);
    });
    std::fill(logits + op.classes, logits + op.logits.cols, 0.F);
  }
  return weight * static_cast<float>(gap_sum / p_sum + std::log(q_sum / p_sum));
}

}  // namespace

int64_t scratch_floats(const op::KlDivergence& op) {
  return F32Row::spare_floats(op.logits, 1) + F32Row::spare_floats(op.teacher, 1);
}

void run(const op::KlDivergence& op, const Context& context) {
  for_rows(op.logits.shape(), [&](int64_t begin, int64_t end) {
    float* spare = context.thread_scratch();
    for (int64_t row = begin; row < end; ++row) {
      const F32Row logits(op.logits, row, spare);
      const F32Row teacher(op.teacher, row, spare + F32Row::spare_floats(op.logits, 1));
      op.losses.as<float>()[row] = kl_divergence_row(op, row, logits.load(), teacher.load());
      if (op.scale) logits.store();
    }
  });
}

int64_t scratch_floats(const op::CrossEntropy& op) {
  return F32Row::spare_floats(op.logits, 1);
}

void run(const op::CrossEntropy& op, const Context& context) {
  for_rows(op.logits.shape(), [&](int64_t begin, int64_t end) {
    float* spare = context.thread_scratch();
    for (int64_t row = begin; row < end; ++row) {
      const F32Row logits(op.logits, row, spare);
      const Score score = score_row(op, row, logits.load());
      if (op.scale) logits.store();
      op.losses.as<float>()[row] = score.loss;
      if (op.hits) op.hits.as<float>()[row] = score.hit;
    }
  });
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
