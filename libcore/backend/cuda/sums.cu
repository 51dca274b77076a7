// Sums that span blocks. Each block leaves a partial sum in the workspace and a second kernel adds those up,
// so the order depends only on the shapes.

#include "backend/cuda/kernels.h"
#include "backend/cuda/strips.cuh"

namespace dew::cuda {
namespace {

constexpr int64_t kMaxElementParts = 1024;

template <class T, int N>
__global__ void sum_rows(const T* x, Shape shape, float* sums, bool adds) {
  sum_strip<N>(shape, sums, adds, [&](int64_t index) { return load<N>(x + index); });
}

/// Matrices of `size` elements, each shared out among gridDim.y blocks.
struct Stack {
  int64_t count = 1;
  int64_t size = 0;

  int64_t parts() const {
    return std::clamp<int64_t>(divide_up(size, 32 * kBlockThreads), 1, kMaxElementParts);
  }
  LaunchShape blocks() const {
    return {.grid = dim3(count, parts()), .threads = kBlockThreads, .shared_bytes = reduction_bytes()};
  }

  /// Calls `visit(index)` for each of this thread's packs.
  template <int N, class Visit>
  __device__ void each_pack(Visit visit) const {
    const int64_t stride = int64_t{gridDim.y} * kBlockThreads * N;
#pragma unroll 4
    for (int64_t index = (blockIdx.y * kBlockThreads + threadIdx.x) * N; index < size; index += stride) {
      visit(blockIdx.x * size + index);
    }
  }
};

/// `partials` is [matrices, parts].
template <class T, int N>
__global__ void sum_elements(const T* x, Stack stack, bool squares, float* partials) {
  Floats<N> sum = 0;
  stack.each_pack<N>([&](int64_t index) {
    const Floats<N> value = load<N>(x + index);
    sum += squares ? value * value : value;
  });
  const float total = block_sum(sum.sum());
  if (threadIdx.x == 0) partials[int64_t{blockIdx.x} * gridDim.y + blockIdx.y] = total;
}

template <class T, int N>
__global__ void divide_by_norm(op::Normalize op, Stack stack, const float* partials) {
  float squares = 0;
  for (unsigned part = threadIdx.x; part < gridDim.y; part += kBlockThreads) {
    squares += partials[int64_t{blockIdx.x} * gridDim.y + part];
  }
  const float factor = 1 / (sqrtf(block_sum(squares)) + 1e-7F);
  stack.each_pack<N>(
      [&](int64_t index) { store(op.out.as<T>() + index, factor * load<N>(op.x.as<T>() + index)); });
}

}  // namespace

void add_partials(const float* partials, int64_t parts, const Tensor& total, const Context& context) {
  launch(sum_rows<float, 1>, strips<1>(total.cols, 1), context, partials, Shape{parts, total.cols},
         total.as<float>(), true);
}

int64_t workspace_bytes(const op::SumRows& op) {
  return row_parts(op.x.rows) * op.total.bytes();
}

void run(const op::SumRows& op, const Context& context) {
  const int64_t parts = row_parts(op.x.rows);
  auto* partials = reinterpret_cast<float*>(context.workspace);
  with_packs({op.x.dtype, op.x.cols, {op.x}}, [&]<class T, int N>() {
    launch(sum_rows<T, N>, strips<N>(op.x.cols, parts), context, op.x.as<T>(), op.x.shape(), partials, false);
  });
  add_partials(partials, parts, op.total, context);
}

int64_t workspace_bytes(const op::Reduce& /*op*/) {
  return kMaxElementParts * size_of(DType::f32);
}

void run(const op::Reduce& op, const Context& context) {
  const Stack stack{.size = op.x.size()};
  auto* partials = reinterpret_cast<float*>(context.workspace);
  with_packs_of<float>({.run = stack.size, .tensors = {op.x}}, [&]<int N>() {
    launch(sum_elements<float, N>, stack.blocks(), context, op.x.as<float>(), stack, op.squares, partials);
  });
  add_partials(partials, stack.parts(), op.total, context);
}

int64_t workspace_bytes(const op::Normalize& op) {
  return op.batch * kMaxElementParts * size_of(DType::f32);
}

void run(const op::Normalize& op, const Context& context) {
  const Stack stack{.count = op.batch, .size = op.x.size() / op.batch};
  auto* partials = reinterpret_cast<float*>(context.workspace);
  with_packs({op.x.dtype, stack.size, {op.x, op.out}}, [&]<class T, int N>() {
    launch(sum_elements<T, N>, stack.blocks(), context, op.x.as<T>(), stack, true, partials);
    launch(divide_by_norm<T, N>, stack.blocks(), context, op, stack, partials);
  });
}

}  // namespace dew::cuda
