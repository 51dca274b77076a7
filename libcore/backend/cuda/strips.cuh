#pragma once

// Sums over rows. A block sums a strip of columns, a cache line wide, over its share of the rows.

#include "backend/cuda/reductions.cuh"

namespace dew::cuda {

constexpr int kStripPacks = 8;
constexpr int kStripRows = kBlockThreads / kStripPacks;
constexpr int64_t kMaxRowParts = 128;

/// Sums `term(index)` over part blockIdx.y of the rows, into that row of `sums` or onto it.
template <int N, class Term>
__device__ void sum_strip(Shape shape, float* sums, bool adds, Term term) {
  const int64_t first_col = int64_t{blockIdx.x} * kStripPacks * N;
  const int64_t col = first_col + threadIdx.x % kStripPacks * N;
  Floats<N> sum = 0;
  if (col < shape.cols) {
    const int64_t stride = int64_t{gridDim.y} * kStripRows;
#pragma unroll 4
    for (int64_t row = blockIdx.y * kStripRows + threadIdx.x / kStripPacks; row < shape.rows; row += stride) {
      sum += term(row * shape.cols + col);
    }
  }
  auto* strip = shared_memory<float>();  // [kStripRows, kStripPacks * N]
  store(strip + threadIdx.x * N, sum);
  __syncthreads();
  if (threadIdx.x >= kStripPacks * N || first_col + threadIdx.x >= shape.cols) return;
  float total = 0;
  for (int row = 0; row < kStripRows; ++row) total += strip[row * kStripPacks * N + threadIdx.x];
  float* out = sums + blockIdx.y * shape.cols + first_col + threadIdx.x;
  *out = adds ? *out + total : total;
}

template <int N>
LaunchShape strips(int64_t width, int64_t parts) {
  return {.grid = dim3(divide_up(width, kStripPacks * N), parts),
          .threads = kBlockThreads,
          .shared_bytes = sizeof(float) * kBlockThreads * N};
}

inline int64_t row_parts(int64_t rows) {
  return std::clamp<int64_t>(divide_up(rows, 8 * kStripRows), 1, kMaxRowParts);
}

}  // namespace dew::cuda
