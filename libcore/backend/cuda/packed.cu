// Packed weights, which are unpacked for cuBLASLt before each product.

#include "backend/cuda/kernels.h"
#include "backend/cuda/packs.cuh"

namespace dew::cuda {
namespace {

constexpr int64_t kPanelRows = op::Panels::kRows;

template <DType kType>
__device__ float packed_element(op::Panels table, int64_t row, int64_t col) {
  table.values.dtype = kType;  // as a constant, it turns the indices' divisions into shifts
  const int64_t place = table.value_index(row, col);
  if constexpr (kType == DType::f32) {
    return table.values.as<float>()[place];
  } else if constexpr (kType == DType::bf16) {
    return load<1>(table.values.as<__nv_bfloat16>() + place)[0];
  } else {
    const __nv_bfloat16* scale = table.scales.as<__nv_bfloat16>() + table.scale_index(row, col);
    if constexpr (kType == DType::i8)
      return load<1>(scale)[0] * static_cast<float>(table.values.as<int8_t>()[place]);
    const int code = op::Panels::code_in(table.values.as<uint8_t>()[place], col);
    return load<1>(scale)[0] * static_cast<float>(code) + load<1>(scale + 1)[0];
  }
}

/// A thread takes N columns of a row, and its neighbours the same columns of the panel's other rows. Without
/// ids, every row in order.
template <class T, int N, DType kType>
__global__ void gather_packed(op::Gather op) {
  const int64_t packs = op.out.cols / N;
  const int64_t run = thread_in_grid() / kPanelRows;
  const int64_t row = run / packs * kPanelRows + thread_in_grid() % kPanelRows;
  if (row >= op.out.rows) return;
  const int64_t col = run % packs * N;
  const int64_t entry = op.ids ? op.ids.as<int32_t>()[row] : row;
  Floats<N> values;
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = packed_element<kType>(op.packed, entry, col + i);
  const int64_t index = row * op.out.cols + col;
  store(op.out.as<T>() + index, op.addend ? values + load<N>(op.addend.as<T>() + index) : values);
}

template <class T, int N>
auto gather_kernel(DType dtype) {
  switch (dtype) {
    case DType::bf16: return &gather_packed<T, N, DType::bf16>;
    case DType::i8: return &gather_packed<T, N, DType::i8>;
    case DType::u4x2: return &gather_packed<T, N, DType::u4x2>;
    default: return &gather_packed<T, N, DType::f32>;
  }
}

}  // namespace

void unpack(const op::Gather& op, const Context& context) {
  with_packs({op.out.dtype, op.out.cols, {op.addend, op.out}}, [&]<class T, int N>() {
    launch(gather_kernel<T, N>(op.packed.values.dtype),
           threads_for(round_up(op.out.rows, kPanelRows) * op.out.cols / N), context, op);
  });
}

}  // namespace dew::cuda
