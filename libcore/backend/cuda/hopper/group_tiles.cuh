#pragma once

// A warpgroup's products of flash attention's tiles. Each function starts one group of products, and
// `finish()` waits for it.

#include "backend/cuda/attention/flash_tiles.cuh"
#include "backend/cuda/hopper/wgmma.cuh"

namespace dew::cuda::hopper {

using flash::HeldTile;
using flash::Sums;
using flash::Tile;

constexpr int kWarpRows = 16;
constexpr int kGroupRows = kWarpRows * flash::kWarps;

/// This thread's warpgroup. The shuffle tells the compiler that the whole warp agrees.
__device__ __forceinline__ int group() {
  return __shfl_sync(flash::kAllLanes, static_cast<int>(threadIdx.x / flash::kThreads), 0);
}

/// wgmma's matrix descriptor for a tile from square (down, across) on: its address and the distance between
/// every eighth row, both in units of 16 bytes, and the 128-byte swizzle.
template <int kRows, int kDim>
__device__ __forceinline__ uint64_t describe(const Tile<kRows, kDim>& tile, int down, int across) {
  constexpr uint64_t kLayout = uint64_t{1} << 62 | uint64_t{8 * flash::kPanelChunks} << 32;
  const uint32_t start = ptx::shared_address(tile.chunks) / 16 % (1 << 14);
  return kLayout | (start + tile.place(16 * down, 2 * across));
}

template <int kColumns>
__device__ __forceinline__ void pin(Sums<kWarpRows, kColumns>& sums) {
  sums.each([](float& sum, int /*i*/, int /*j*/) { ptx::pin(sum); });
}

/// Waits for `sums`, which the latest `kLater` groups of products do not touch.
template <int kLater, class... All>
__device__ __forceinline__ void finish(All&... sums) {
  ptx::finish_products<kLater>();
  (pin(sums), ...);
}

/// The warpgroup's own rows as the left side of products. Held in registers, they leave shared memory's
/// bandwidth to the right side.
template <int kDim, bool kHeld>
struct OwnRows {
  const Tile<kGroupRows, kDim>& tile;

  __device__ explicit OwnRows(const Tile<kGroupRows, kDim>& rows) : tile(rows) {}
  __device__ uint64_t left(int across) const { return describe(tile, 0, across); }
};

template <int kDim>
struct OwnRows<kDim, true> {
  HeldTile<kWarpRows, kDim> held;

  __device__ explicit OwnRows(const Tile<kGroupRows, kDim>& rows)
      : held(rows, flash::warp() % flash::kWarps) {}
  __device__ uint4 left(int across) const { return held.left(0, across); }
};

/// dots = the dot product of each row of `a` with each row of `b`
template <int kColumns, int kDim, bool kHeld>
__device__ __forceinline__ void start_dot_rows(Sums<kWarpRows, kColumns>& dots, const OwnRows<kDim, kHeld>& a,
                                               const Tile<kColumns, kDim>& b) {
  ptx::open_products();
#pragma unroll
  for (int inner = 0; inner < kDim / 16; ++inner) {
#pragma unroll
    for (int part = 0; part < kColumns / 64; ++part) {
      ptx::start_product<ptx::Major::k>(&dots.at[0][16 * part], &dots.at[1][16 * part], a.left(inner),
                                        describe(b, 4 * part, inner), /*adds=*/inner > 0);
    }
  }
  ptx::commit_products();
}

/// sums += weights b, with the weights rounded to bf16
template <int kDepth, int kDim>
__device__ __forceinline__ void start_weighted_rows(Sums<kWarpRows, kDim>& sums,
                                                    const Sums<kWarpRows, kDepth>& weights,
                                                    const Tile<kDepth, kDim>& b) {
  HeldTile<kWarpRows, kDepth> rounded(weights);
#pragma unroll
  for (uint4& square : rounded.squares[0]) ptx::pin(square);
  ptx::open_products();
#pragma unroll
  for (int inner = 0; inner < kDepth / 16; ++inner) {
#pragma unroll
    for (int part = 0; part < kDim / 64; ++part) {
      ptx::start_product<ptx::Major::n>(&sums.at[0][16 * part], &sums.at[1][16 * part],
                                        rounded.left(0, inner), describe(b, inner, 4 * part), /*adds=*/true);
    }
  }
  ptx::commit_products();
}

}  // namespace dew::cuda::hopper
