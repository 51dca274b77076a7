#pragma once

#include <vector_types.h>

#include <cstddef>
#include <functional>
#include <string>

#include "cuda_shim/fault.h"

// NOLINTBEGIN(readability-identifier-naming)
inline uint3 threadIdx;
inline uint3 blockIdx;
inline dim3 blockDim;
inline dim3 gridDim;
constexpr int warpSize = 32;
// NOLINTEND(readability-identifier-naming)

// Runs a kernel with one fiber for each thread of a block.
namespace dew::cuda::shim {

constexpr unsigned kAllLanes = 0xffffffff;

struct Grid {
  dim3 blocks;
  unsigned threads = 0;
  size_t shared_bytes = 0;
  Site site;
  std::function<void()> thread_body;
};

/// Refuses what the card could not launch.
void check_limits(const Grid& grid);
void run_grid(const Grid& grid);

/// Names the kernel, block and thread; empty outside kernels.
std::string running_thread();

void* block_memory();
bool is_block_memory(const void* address);
void wait_for_block(Site site);

/// Waits until each of `lanes` has passed its bytes at this site. Returns 32 values side by side, of which
/// those of `lanes` hold until the caller next waits.
const void* meet_lanes(unsigned lanes, const void* value, size_t bytes, Site site);

}  // namespace dew::cuda::shim
