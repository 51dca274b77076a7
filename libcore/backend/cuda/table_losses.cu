// A warp takes a row. In a mixture, each lane takes a component.

#include "backend/cuda/kernels.h"
#include "backend/cuda/reductions.cuh"

namespace dew::cuda {
namespace {

template <class T>
__device__ void zero_from(T* row, int64_t first, int64_t width) {
  for (int64_t col = first + threadIdx.x % kWarpThreads; col < width; col += kWarpThreads)
    store(row + col, Floats<1>(0));
}

template <class T>
__global__ void sampled_softmax(op::SampledSoftmax op) {
  const int64_t row = thread_in_grid() / kWarpThreads;
  if (row >= op.logits.rows) return;
  const int64_t lane = threadIdx.x % kWarpThreads;
  const int64_t count = op.logits.cols;
  T* logits = op.logits.as<T>() + row * count;
  const float weight = op.weights.as<float>()[row];
  if (weight == 0) {
    if (lane == 0) op.losses.as<float>()[row] = op.d_target.as<float>()[row] = 0;
    return zero_from(logits, 0, count);
  }

  float own = 0;
  for (int64_t at = row * op.hidden.cols + lane; at < (row + 1) * op.hidden.cols; at += kWarpThreads)
    own += load<1>(op.hidden.as<T>() + at)[0] * load<1>(op.target_rows.as<T>() + at)[0];
  own = warp_sum(own);
  const int32_t target = op.targets.as<int32_t>()[row];
  const auto corrected = [&](int64_t col) {
    return op.negatives.as<int32_t>()[col] == target
               ? -INFINITY
               : load<1>(logits + col)[0] - op.corrections.as<float>()[col];
  };
  float maximum = own;
  for (int64_t col = lane; col < count; col += kWarpThreads) maximum = fmaxf(maximum, corrected(col));
  maximum = warp_max(maximum);
  float others = 0;
  for (int64_t col = lane; col < count; col += kWarpThreads) others += expf(corrected(col) - maximum);
  others = warp_sum(others);

  const float sum = others + expf(own - maximum);
  const float factor = *op.scale.as<float>() * weight / sum;
  for (int64_t col = lane; col < count; col += kWarpThreads)
    store(logits + col, Floats<1>(factor * expf(corrected(col) - maximum)));
  if (lane != 0) return;
  op.losses.as<float>()[row] = weight * (logf(sum) + (maximum - own));
  op.d_target.as<float>()[row] = -others * factor;
}

__device__ float softplus_of(float x) {
  return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
}

__device__ float logistic_of(float x) {
  return 1 / (1 + expf(-x));
}

/// Replaces each lane's value by its softmax over the warp, and returns their log-sum-exp.
__device__ float warp_softmax(float& value) {
  const float maximum = warp_max(value);
  value = expf(value - maximum);
  const float sum = warp_sum(value);
  value /= sum;
  return maximum + logf(sum);
}

template <class T>
__global__ void logistic_mixture(op::LogisticMixture op) {
  static_assert(op::LogisticMixture::kMaxComponents <= kWarpThreads);
  const int64_t row = thread_in_grid() / kWarpThreads;
  if (row >= op.parameters.rows) return;
  const int64_t k = threadIdx.x % kWarpThreads;
  const int64_t count = op.components;
  T* parameters = op.parameters.as<T>() + row * op.parameters.cols;
  const float weight = op.weights.as<float>()[row];
  if (op.scale) zero_from(parameters, weight == 0 ? 0 : 3 * count, op.parameters.cols);
  if (weight == 0) {
    if (k == 0) op.losses.as<float>()[row] = 0;
    return;
  }

  const bool is_used = k < count;
  const auto parameter = [&](int64_t part) {
    return is_used ? load<1>(parameters + part * count + k)[0] : 0;
  };
  const bool is_censored = op.targets.as<float>()[row] <= op.lowest;
  const float raw_scale = parameter(2);
  const float scale = op::LogisticMixture::kMinScale + softplus_of(raw_scale);
  const float z = ((is_censored ? op.lowest : op.targets.as<float>()[row]) - parameter(1)) / scale;
  float prior = is_used ? parameter(0) : -INFINITY;
  float posterior =
      prior + (is_censored ? -softplus_of(-z) : -fabsf(z) - 2 * softplus_of(-fabsf(z)) - logf(scale));
  const float log_priors = warp_softmax(prior);
  const float loss = log_priors - warp_softmax(posterior);
  if (k == 0) op.losses.as<float>()[row] = weight * loss;
  if (!op.scale || !is_used) return;

  const float factor = *op.scale.as<float>() * weight;
  const float d_z = is_censored ? -logistic_of(-z) : tanhf(z / 2);  // of the component's own loss
  const float share = factor * posterior / scale;
  store(parameters + k, Floats<1>(factor * (prior - posterior)));
  store(parameters + count + k, Floats<1>(-share * d_z));
  store(parameters + 2 * count + k,
        Floats<1>(share * ((is_censored ? 0.F : 1.F) - z * d_z) * logistic_of(raw_scale)));
}

}  // namespace

void run(const op::SampledSoftmax& op, const Context& context) {
  launch(op.logits.dtype == DType::bf16 ? sampled_softmax<__nv_bfloat16> : sampled_softmax<float>,
         threads_for(op.logits.rows * kWarpThreads), context, op);
}

void run(const op::LogisticMixture& op, const Context& context) {
  launch(op.parameters.dtype == DType::bf16 ? logistic_mixture<__nv_bfloat16> : logistic_mixture<float>,
         threads_for(op.parameters.rows * kWarpThreads), context, op);
}

}  // namespace dew::cuda
