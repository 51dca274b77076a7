#include "backend/cuda/kernels.h"
#include "backend/cuda/reductions.cuh"

namespace dew::cuda {
namespace {

__device__ bool is_finite(float value) {
  return fabsf(value) < INFINITY;
}

__global__ void clip(op::Clip op) {
  if (threadIdx.x != 0) return;
  op::GradientCheck& check = *op.check.as<op::GradientCheck>();
  const float norm = sqrtf(*op.squares.as<float>());
  check.gradient_norm = norm;
  check.gradient_scale = op.max_norm == 0 ? 1 : fminf(1, op.max_norm / (norm + 1e-6F));
  if (check.skipped != 0 || !is_finite(norm) || !is_finite(*op.loss.as<float>())) ++check.skipped;
}

template <int N>
__device__ void store_weights(const Tensor& weights, const Tensor& rounded, int64_t index,
                              const Floats<N>& values) {
  store(weights.as<float>() + index, values);
  if (rounded) store(rounded.as<__nv_bfloat16>() + index, values);
}

template <int N>
__device__ void adamw_at(const op::AdamW& op, int64_t index) {
  const op::GradientCheck check = *op.check.as<op::GradientCheck>();
  if (check.skipped != 0) return;
  const op::StepScalars step = *op.scalars.as<op::StepScalars>();
  const float rate = op.rate * step.rate_scale;
  const Floats<N> weights = load<N>(op.weights.as<float>() + index);
  const Floats<N> gradient = load<N>(op.gradients.as<float>() + index) * check.gradient_scale;
  const Floats<N> first = op.beta1 * load<N>(op.first_moment.as<float>() + index) + (1 - op.beta1) * gradient;
  const Floats<N> second =
      op.beta2 * load<N>(op.second_moment.as<float>() + index) + (1 - op.beta2) * gradient * gradient;
  Floats<N> direction;
#pragma unroll
  for (int i = 0; i < N; ++i)
    direction[i] = first[i] / (sqrtf(second[i] * step.second_correction) + op.epsilon);
  store_weights(op.weights, op.rounded, index,
                weights * (1 - rate * op.weight_decay) - rate * step.first_correction * direction);
  store(op.first_moment.as<float>() + index, first);
  store(op.second_moment.as<float>() + index, second);
  store(op.gradients.as<float>() + index, Floats<N>(0));
}

template <int N>
__global__ void adamw(op::AdamW op) {
  if (const int64_t index = thread_in_grid() * N; index < op.weights.size()) adamw_at<N>(op, index);
}

/// A warp takes a row.
__global__ void sparse_adamw(op::SparseAdamW op, int64_t slots) {
  const int64_t slot = thread_in_grid() / kWarpThreads;
  if (slot >= slots || (op.rows && op.mask.as<float>()[slot] == 0)) return;
  const int64_t width = op.adamw.weights.cols;
  const int64_t begin = (op.rows ? op.rows.as<int32_t>()[slot] : slot) * width;
  const int64_t first = begin + threadIdx.x % kWarpThreads;
  float touched = 0;
  for (int64_t index = first; index < begin + width; index += kWarpThreads)
    touched += op.adamw.gradients.as<float>()[index] != 0 ? 1 : 0;
  if (warp_sum(touched) == 0) return;
  for (int64_t index = first; index < begin + width; index += kWarpThreads) adamw_at<1>(op.adamw, index);
}

template <class T, int N>
__global__ void muon_momentum(op::MuonMomentum op) {
  const int64_t index = thread_in_grid() * N;
  if (index >= op.direction.size()) return;
  const op::GradientCheck check = *op.check.as<op::GradientCheck>();
  if (check.skipped != 0) return store(op.direction.as<T>() + index, Floats<N>(0));
  const Floats<N> gradient = load<N>(op.gradients.as<float>() + index) * check.gradient_scale;
  const Floats<N> momentum = op.beta * load<N>(op.momentum.as<float>() + index) + gradient;
  store(op.momentum.as<float>() + index, momentum);
  store(op.gradients.as<float>() + index, Floats<N>(0));
  store(op.direction.as<T>() + index, gradient + op.beta * momentum);
}

template <class T, int N>
__global__ void muon_apply(op::MuonApply op) {
  const int64_t index = thread_in_grid() * N;
  if (index >= op.weights.size() || op.check.as<op::GradientCheck>()->skipped != 0) return;
  const float rate = op.rate * op.scalars.as<op::StepScalars>()->rate_scale;
  store_weights(op.weights, op.rounded, index,
                load<N>(op.weights.as<float>() + index) * (1 - rate * op.weight_decay) -
                    rate * op.shape_scale * load<N>(op.direction.as<T>() + index));
}

}  // namespace

void run(const op::Clip& op, const Context& context) {
  launch(clip, {.grid = 1, .threads = kWarpThreads}, context, op);
}

void run(const op::AdamW& op, const Context& context) {
  const int64_t size = op.weights.size();
  with_packs_of<float>(
      {.run = size, .tensors = {op.weights, op.gradients, op.first_moment, op.second_moment, op.rounded}},
      [&]<int N>() { launch(adamw<N>, threads_for(size / N), context, op); });
}

void run(const op::SparseAdamW& op, const Context& context) {
  const int64_t slots = op.rows ? op.rows.rows : op.adamw.weights.rows;
  launch(sparse_adamw, threads_for(slots * kWarpThreads), context, op, slots);
}

// Most of Muon's traffic is f32, so its packs are those of f32 whatever the direction's type.

void run(const op::MuonMomentum& op, const Context& context) {
  const int64_t size = op.direction.size();
  with_packs_of<float>({.run = size, .tensors = {op.gradients, op.momentum, op.direction}}, [&]<int N>() {
    launch(op.direction.dtype == DType::f32 ? &muon_momentum<float, N> : &muon_momentum<__nv_bfloat16, N>,
           threads_for(size / N), context, op);
  });
}

void run(const op::MuonApply& op, const Context& context) {
  const int64_t size = op.direction.size();
  with_packs_of<float>({.run = size, .tensors = {op.weights, op.rounded, op.direction}}, [&]<int N>() {
    launch(op.direction.dtype == DType::f32 ? &muon_apply<float, N> : &muon_apply<__nv_bfloat16, N>,
           threads_for(size / N), context, op);
  });
}

}  // namespace dew::cuda
