#pragma once

// The matrices of flash attention: tiles in shared memory, sums in registers, and a warp's products of them.
// Every loop here unrolls, so that arrays stay in registers.

#include "backend/cuda/tensor_core.cuh"

namespace dew::cuda::flash {

constexpr int kLanes = 32;
constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kLanes;
constexpr unsigned kAllLanes = 0xffffffff;
constexpr int kChunk = 8;  // bf16 in a 16-byte access
constexpr int kPanelChunks = 8;

__device__ __forceinline__ int lane() {
  return static_cast<int>(threadIdx.x % kLanes);
}

__device__ __forceinline__ int warp() {
  return static_cast<int>(threadIdx.x / kLanes);
}

__device__ __forceinline__ uint32_t pack(float first, float second) {
  const __nv_bfloat162_raw pair = __floats2bfloat162_rn(first, second);
  return pair.x | static_cast<uint32_t>(pair.y) << 16;
}

/// One head of one sequence in global memory.
template <class Element>
struct HeadRows {
  Element* data;
  int stride;
  int length;

  __device__ Element* row(int position) const { return data + static_cast<int64_t>(position) * stride; }
};

using Source = HeadRows<const __nv_bfloat16>;
using Target = HeadRows<__nv_bfloat16>;

/// Rows of a head in shared memory, in panels of 64 columns. Chunk c of a panel's row r lies in place
/// c ^ (r % 8), so that the same chunk of eight rows covers all the banks. This is wgmma's 128-byte swizzle.
template <int kRows, int kDim>
struct Tile {
  static constexpr int kChunks = kDim / kChunk;
  uint4 chunks[kRows * kChunks];

  static __device__ int place(int row, int chunk) {
    return (chunk / kPanelChunks * kRows + row) * kPanelChunks + ((chunk ^ row) & 7);
  }

  /// place(row + 16 down, chunk + 2 across) for a chunk of 0 or 1, in a form that leaves the compiler four
  /// addresses to keep, and constant offsets from them.
  __device__ const uint4* in_square(int down, int across, int row, int chunk) const {
    return chunks + (place(row, chunk) ^ (across % 4 * 2)) + (across / 4 * kRows + down * 16) * kPanelChunks;
  }

  /// A 16 x 16 square as the A of a product.
  __device__ uint4 left(int down, int across) const {
    return ptx::load_matrices(in_square(down, across, lane() % 16, lane() / 16));
  }

  /// A square as two B, side by side.
  __device__ uint4 right(int down, int across) const {
    return ptx::load_matrices_transposed(in_square(down, across, lane() % 16, lane() / 16));
  }

  /// A square's transpose as two B. B is held by columns, so it is this one that loads plainly.
  __device__ uint4 right_transposed(int down, int across) const {
    return ptx::load_matrices(in_square(down, across, lane() % 8 + lane() / 16 * 8, lane() / 8 % 2));
  }

  /// `kCopiers` threads start to copy the rows from `first` on. Those past the sequence's end are zeros.
  template <int kCopiers = kThreads>
  __device__ void fetch(const Source& source, int first) {
    const int chunk = static_cast<int>(threadIdx.x % kChunks);
    const int top = static_cast<int>(threadIdx.x % kCopiers / kChunks);
    // In bytes, an address is one multiply-add.
    const auto* column = reinterpret_cast<const char*>(source.data + chunk * kChunk);
    const int stride_bytes = source.stride * static_cast<int>(sizeof *source.data);
#pragma unroll
    for (int down = 0; down < kRows; down += kCopiers / kChunks) {
      const int position = first + top + down;
      const bool present = position < source.length;
      ptx::start_copy(chunks + place(top + down % 8, chunk) + down / 8 * 8 * kPanelChunks,
                      column + int64_t{present ? position : 0} * stride_bytes, present);
    }
  }
};

/// A tile that a warp has read once, to be the left side of many products.
template <int kRows, int kDim>
struct HeldTile {
  uint4 squares[kRows / 16][kDim / 16];

  /// Reads the squares of a Tile or of Sums, from row `16 top` on.
  template <class Matrix>
  __device__ explicit HeldTile(const Matrix& matrix, int top = 0) {
#pragma unroll
    for (int down = 0; down < kRows / 16; ++down) {
#pragma unroll
      for (int across = 0; across < kDim / 16; ++across)
        squares[down][across] = matrix.left(top + down, across);
    }
  }

  __device__ uint4 left(int down, int across) const {
    return squares[down][across];
  }
};

/// Which row and column of a warp's Sums a lane has in `at[i][j]`.
__device__ __forceinline__ int row_of(int i) {
  return i * 8 + lane() / 4;
}

__device__ __forceinline__ int column_of(int j) {
  return j / 2 * 8 + j % 2 + lane() % 4 * 2;
}

/// A warp's f32 matrix. Four neighbouring lanes, a quad, share each row.
template <int kRows, int kColumns>
struct Sums {
  static constexpr int kLaneRows = kRows / 8;
  static constexpr int kLaneColumns = kColumns / 4;
  float at[kLaneRows][kLaneColumns] = {};

  /// Calls `visit(element, i, j)` on the lane's elements.
  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) {
#pragma unroll
    for (int j = 0; j < kLaneColumns; ++j) {
#pragma unroll
      for (int i = 0; i < kLaneRows; ++i) visit(at[i][j], i, j);
    }
  }

  /// A 16 x 16 square, rounded to bf16, as the A of a product. No element changes lanes.
  __device__ uint4 left(int down, int across) const {
    const float* upper = &at[2 * down][4 * across];
    const float* lower = &at[2 * down + 1][4 * across];
    return {pack(upper[0], upper[1]), pack(lower[0], lower[1]), pack(upper[2], upper[3]),
            pack(lower[2], lower[3])};
  }

  /// Adds a [kRows, kDepth] times the matrix whose squares `right(down, across)` gives.
  template <int kDepth, class Left, class Right>
  __device__ __forceinline__ void add_product(const Left& a, Right right) {
#pragma unroll
    for (int inner = 0; inner < kDepth / 16; ++inner) {
      uint4 lefts[kRows / 16];
#pragma unroll
      for (int down = 0; down < kRows / 16; ++down) lefts[down] = a.left(down, inner);
#pragma unroll
      for (int across = 0; across < kColumns / 16; ++across) {
        const uint4 b = right(inner, across);
#pragma unroll
        for (int down = 0; down < kRows / 16; ++down) {
          accumulate(2 * down, 4 * across, lefts[down], {b.x, b.y});
          accumulate(2 * down, 4 * across + 2, lefts[down], {b.z, b.w});
        }
      }
    }
  }

  __device__ __forceinline__ void accumulate(int i, int j, uint4 a, uint2 b) {
    const float4 sum = ptx::multiply_add(a, b, {at[i][j], at[i][j + 1], at[i + 1][j], at[i + 1][j + 1]});
    at[i][j] = sum.x;
    at[i][j + 1] = sum.y;
    at[i + 1][j] = sum.z;
    at[i + 1][j + 1] = sum.w;
  }
};

/// The dot product of each row of `a`, a Tile or a HeldTile, with each row of `b`.
template <template <int, int> class Left, int kRows, int kColumns, int kDim>
__device__ __forceinline__ Sums<kRows, kColumns> dot_rows(const Left<kRows, kDim>& a,
                                                          const Tile<kColumns, kDim>& b) {
  Sums<kRows, kColumns> dots;
  dots.template add_product<kDim>(a, [&](int down, int across) { return b.right_transposed(across, down); });
  return dots;
}

/// sums += weights b
template <int kRows, int kDepth, int kDim>
__device__ __forceinline__ void add_weighted_rows(Sums<kRows, kDim>& sums, const Sums<kRows, kDepth>& weights,
                                                  const Tile<kDepth, kDim>& b) {
  sums.template add_product<kDepth>(weights, [&](int down, int across) { return b.right(down, across); });
}

__device__ __forceinline__ float quad_sum(float x) {
  x += __shfl_xor_sync(kAllLanes, x, 1);
  return x + __shfl_xor_sync(kAllLanes, x, 2);
}

__device__ __forceinline__ float quad_max(float x) {
  x = fmaxf(x, __shfl_xor_sync(kAllLanes, x, 1));
  return fmaxf(x, __shfl_xor_sync(kAllLanes, x, 2));
}

/// Writes the rows from `first` on. They pass through the warp's own rows of a tile, to leave in whole lines.
template <int kRows, int kTileRows, int kDim>
__device__ __forceinline__ void store(const Sums<kRows, kDim>& sums, Tile<kTileRows, kDim>& tile,
                                      const Target& target, int first) {
  constexpr int kChunks = kDim / kChunk;
  const int top = warp() * kRows % kTileRows;
  __syncwarp();
#pragma unroll
  for (int i = 0; i < kRows / 8; ++i) {
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      auto* pairs = reinterpret_cast<uint32_t*>(tile.chunks + tile.place(top + row_of(i), chunk));
      pairs[lane() % 4] = pack(sums.at[i][2 * chunk], sums.at[i][2 * chunk + 1]);
    }
  }
  __syncwarp();
  const int chunk = lane() % kChunks;
#pragma unroll
  for (int down = 0; down < kRows; down += kLanes / kChunks) {
    const int row = down + lane() / kChunks;
    if (first + row >= target.length) continue;
    reinterpret_cast<uint4*>(target.row(first + row))[chunk] = tile.chunks[tile.place(top + row, chunk)];
  }
}

}  // namespace dew::cuda::flash
