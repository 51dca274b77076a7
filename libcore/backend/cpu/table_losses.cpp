#define HWY_TARGET_INCLUDE "backend/cpu/table_losses.cpp"
#include "backend/cpu/per_target-inl.h"

#include "backend/cpu/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

template <class T>
float target_logit(const op::SampledSoftmax& op, int64_t row) {
  const T* hidden = rows_of<T>(op.hidden)[row];
  const T* head = rows_of<T>(op.target_rows)[row];
  Vec sum = splat(0);
  each_vector(op.hidden.cols, [&](auto at) { sum += at.pad(at.load(hidden) * at.load(head), 0); });
  return sum_of(sum);
}

void sampled_softmax_row(const op::SampledSoftmax& op, int64_t row, float* logits, float own) {
  const int64_t count = op.logits.cols;
  const float weight = op.weights.as<float>()[row];
  const int32_t target = op.targets.as<int32_t>()[row];
  const auto* corrections = op.corrections.as<float>();
  each_vector(count, [&](auto at) { at.store(logits, at.load(logits) - at.load(corrections)); });
  const int32_t* negatives = op.negatives.as<int32_t>();
  for (const int32_t* hit = negatives; (hit = std::find(hit, negatives + count, target)) != negatives + count;
       ++hit)
    logits[hit - negatives] = -kInfinity;

  const float maximum = std::max(largest(logits, count), own);
  const float others = sum_exp(logits, maximum, logits, count);
  const float sum = others + std::exp(own - maximum);
  op.losses.as<float>()[row] = weight * (std::log(sum) + (maximum - own));
  const float factor = *op.scale.as<float>() * weight / sum;
  scale_row(logits, factor, logits, count);
  op.d_target.as<float>()[row] = -others * factor;
}

float softplus(float x) {
  return std::max(x, 0.F) + std::log1p(std::exp(-std::abs(x)));
}

float logistic(float x) {
  return 1 / (1 + std::exp(-x));
}

/// Replaces the values by their softmax, and returns their log-sum-exp.
float softmax_in_place(std::span<float> values) {
  const float maximum = std::ranges::max(values);
  float sum = 0;
  for (float& value : values) sum += value = std::exp(value - maximum);
  for (float& value : values) value /= sum;
  return maximum + std::log(sum);
}

/// A row has a few components, so vectors would gain little.
template <class T>
float mixture_row(const op::LogisticMixture& op, int64_t row, T* parameters, float weight) {
  const int64_t count = op.components;
  const bool is_censored = op.targets.as<float>()[row] <= op.lowest;
  const float target = is_censored ? op.lowest : op.targets.as<float>()[row];
  std::array<float, op::LogisticMixture::kMaxComponents> priors{}, posteriors{}, scales{}, distances{};
  for (int64_t k = 0; k < count; ++k) {
    priors[k] = widened(parameters[k]);
    scales[k] = op::LogisticMixture::kMinScale + softplus(widened(parameters[2 * count + k]));
    const float z = distances[k] = (target - widened(parameters[count + k])) / scales[k];
    posteriors[k] =
        priors[k] +
        (is_censored ? -softplus(-z) : -std::abs(z) - 2 * softplus(-std::abs(z)) - std::log(scales[k]));
  }
  const float loss =
      softmax_in_place(std::span(priors).first(count)) - softmax_in_place(std::span(posteriors).first(count));
  if (!op.scale) return weight * loss;

  const float factor = *op.scale.as<float>() * weight;
  for (int64_t k = 0; k < count; ++k) {
    const float z = distances[k];
    const float d_z = is_censored ? -logistic(-z) : std::tanh(z / 2);  // of the component's own loss
    const float share = factor * posteriors[k] / scales[k];
    const float d_scale = share * ((is_censored ? 0.F : 1.F) - z * d_z);
    parameters[k] = narrowed<T>(factor * (priors[k] - posteriors[k]));
    parameters[count + k] = narrowed<T>(-share * d_z);
    parameters[2 * count + k] = narrowed<T>(d_scale * logistic(widened(parameters[2 * count + k])));
  }
  return weight * loss;
}

}  // namespace

int64_t scratch_floats(const op::SampledSoftmax& op) {
  return F32Row::spare_floats(op.logits, 1);
}

void run(const op::SampledSoftmax& op, const Context& context) {
  with_element_type(op.logits, [&]<class T>() {
    for_rows(op.logits.shape(), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const F32Row logits(op.logits, row, context.thread_scratch());
        if (op.weights.as<float>()[row] != 0) {
          sampled_softmax_row(op, row, logits.load(), target_logit<T>(op, row));
          logits.store();
          continue;
        }
        op.losses.as<float>()[row] = 0;
        std::fill_n(rows_of<T>(op.logits)[row], op.logits.cols, T{0});
        op.d_target.as<float>()[row] = 0;
      }
    });
  });
}

void run(const op::LogisticMixture& op, const Context& /*context*/) {
  constexpr int64_t kCostPerComponent = 64;  // in elements of a plain pass over memory
  with_element_type(op.parameters, [&]<class T>() {
    for_rows({op.parameters.rows, op.components * kCostPerComponent}, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        T* parameters = rows_of<T>(op.parameters)[row];
        const float weight = op.weights.as<float>()[row];
        op.losses.as<float>()[row] = weight == 0 ? 0 : mixture_row(op, row, parameters, weight);
        if (op.scale)
          std::fill(parameters + (weight == 0 ? 0 : 3 * op.components), parameters + op.parameters.cols,
                    T{0});
      }
    });
  });
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
