#include "backend/cuda/kernels.h"
#include "backend/cuda/packs.cuh"

namespace dew::cuda {
namespace {

template <class T, int N>
__global__ void fill(op::Fill op) {
  const int64_t index = thread_in_grid() * N;
  if (index < op.out.size()) store(op.out.as<T>() + index, Floats<N>(op.value));
}

/// Never unpacks, so it serves integers too.
template <class T, int N>
__global__ void copy_bits(const T* x, T* out, int64_t count) {
  const int64_t index = thread_in_grid() * N;
  if (index < count) store(out + index, fetch<N>(x + index));
}

template <class From, class To, int N>
__global__ void cast(op::Copy op) {
  const int64_t index = thread_in_grid() * N;
  if (index < op.out.size()) store(op.out.as<To>() + index, load<N>(op.x.as<From>() + index));
}

template <class T, int N>
__global__ void axpby(op::Axpby op) {
  const int64_t index = thread_in_grid() * N;
  if (index >= op.out.size()) return;
  store(op.out.as<T>() + index,
        op.alpha * load<N>(op.x.as<T>() + index) + op.beta * load<N>(op.y.as<T>() + index));
}

template <class T, int N>
__global__ void dropout(op::Dropout op) {
  constexpr int kFields = 4;  // of 16 bits, in a draw
  const int64_t index = thread_in_grid() * N;
  if (index >= op.x.size()) return;
  const auto x = fetch<N>(op.x.as<T>() + index);
  const int64_t row = index / op.x.cols;
  const uint64_t col = index - row * op.x.cols;
  const int64_t place = op.places ? op.places.as<int32_t>()[row] : row;
  const Random stream = op.row_stream(op.noise.as<uint64_t>()[0], op.noise.as<uint64_t>()[1], place);
  const float kept = 1 / (1 - op.rate);
  Floats<N> factors;
  uint64_t fields = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    fields = i % kFields == 0 ? stream.bits((col + i) / kFields) >> (col % kFields * 16) : fields >> 16;
    factors[i] = (fields & 0xffffU) >= op.threshold() ? kept : 0;
  }
  store(op.out.as<T>() + index, x.unpack() * factors);
}

}  // namespace

void run(const op::Fill& op, const Context& context) {
  with_packs({op.out.dtype, op.out.size(), {op.out}},
             [&]<class T, int N>() { launch(fill<T, N>, threads_for(op.out.size() / N), context, op); });
}

void run(const op::Copy& op, const Context& context) {
  if (op.x.dtype == op.out.dtype) {
    return with_packs({op.x.dtype, op.x.size(), {op.x, op.out}}, [&]<class T, int N>() {
      const int64_t count = op.x.bytes() / static_cast<int64_t>(sizeof(T));
      launch(copy_bits<T, N>, threads_for(count / N), context, op.x.as<T>(), op.out.as<T>(), count);
    });
  }
  with_packs_of<__nv_bfloat16>({.run = op.x.size(), .tensors = {op.x, op.out}}, [&]<int N>() {
    launch(op.x.dtype == DType::f32 ? &cast<float, __nv_bfloat16, N> : &cast<__nv_bfloat16, float, N>,
           threads_for(op.x.size() / N), context, op);
  });
}

void run(const op::Axpby& op, const Context& context) {
  with_packs({op.out.dtype, op.out.size(), {op.x, op.y, op.out}},
             [&]<class T, int N>() { launch(axpby<T, N>, threads_for(op.out.size() / N), context, op); });
}

void run(const op::Dropout& op, const Context& context) {
  with_packs({op.x.dtype, op.x.cols, {op.x, op.out}},
             [&]<class T, int N>() { launch(dropout<T, N>, threads_for(op.x.size() / N), context, op); });
}

}  // namespace dew::cuda
