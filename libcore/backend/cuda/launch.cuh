#pragma once

// All that differs between nvcc and the tests' host shim, which compiles the same kernels as plain C++.
// Kernels use launch() in place of <<<>>>, and shared_memory() in place of __shared__, which a host compiler
// would silently make private to each thread.

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <type_traits>

#include "backend/cuda/runtime/context.h"

namespace dew::cuda {

struct LaunchShape {
  dim3 grid;
  unsigned threads = 256;  // of a block, along x; a multiple of the warp size
  size_t shared_bytes = 0;
};

}  // namespace dew::cuda

#ifdef DEW_CUDA_SHIM
#include "cuda_shim/device.h"
#else

namespace dew::cuda {

/// The start of the block's `shared_bytes`, aligned as wgmma's swizzle needs.
template <class T>
__device__ T* shared_memory() {
  extern __shared__ __align__(1024) unsigned char block_memory[];
  return reinterpret_cast<T*>(block_memory);
}

template <class... Parameters>
void launch(void (*kernel)(Parameters...), const LaunchShape& shape, const Context& context,
            std::type_identity_t<Parameters>... arguments) {
  constexpr size_t kSharedWithoutAsking = 48 << 10;
  if (shape.shared_bytes > kSharedWithoutAsking) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(shape.shared_bytes)),
          "give a kernel its shared memory");
  }
  // clang-format off
  kernel<<<shape.grid, shape.threads, shape.shared_bytes, context.stream>>>(arguments...);
  // clang-format on
  check(cudaGetLastError(), "launch a kernel");
}

}  // namespace dew::cuda

#endif
