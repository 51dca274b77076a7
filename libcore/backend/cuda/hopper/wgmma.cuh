#pragma once

// Inline PTX for sm_90a. A warpgroup, four neighbouring warps, multiplies 64 rows at once, 16 for each warp,
// and does so in the background. Each function is emulated in tests/cuda_shim/wgmma.h.

#include "backend/cuda/tensor_core.cuh"

namespace dew::cuda::ptx {

/// How B [16, 64] lies in shared memory, in swizzled rows of 128 bytes.
enum class Major : uint8_t {
  k,  // transposed: 16 neighbouring elements of each of 64 rows
  n,  // 16 whole rows
};

}  // namespace dew::cuda::ptx

#ifdef DEW_CUDA_SHIM
#include "cuda_shim/wgmma.h"
#else

// The accumulator's 32 registers in the instruction's order: for every 8 columns, a pair from each row.
#define DEW_SUMS(j) "+f"(upper[j]), "+f"(upper[(j) + 1]), "+f"(lower[j]), "+f"(lower[(j) + 1])
#define DEW_ALL_SUMS \
  DEW_SUMS(0), DEW_SUMS(2), DEW_SUMS(4), DEW_SUMS(6), DEW_SUMS(8), DEW_SUMS(10), DEW_SUMS(12), DEW_SUMS(14)
#define DEW_WGMMA(operands)                                                 \
  "{\n.reg .pred adds;\nsetp.ne.b32 adds, %32, 0;\n"                        \
  "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 "                   \
  "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, " operands ";\n}"

namespace dew::cuda::ptx {

/// Starts A B, or A B + C if `adds`, for C [64, 64]. `upper` and `lower` are the lane's 16 elements in each
/// of its two rows of C, and `a` is held as for multiply_add().
template <Major kMajor>
__device__ __forceinline__ void start_product(float* upper, float* lower, uint4 a, uint64_t b, bool adds) {
  asm volatile(DEW_WGMMA("{%33, %34, %35, %36}, %37, adds, 1, 1, %38")
               : DEW_ALL_SUMS
               : "r"(adds ? 1 : 0), "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b),
                 "n"(kMajor == Major::n ? 1 : 0));
}

/// The same with A in shared memory too, 16 neighbouring elements of each of 64 rows.
template <Major kMajor>
__device__ __forceinline__ void start_product(float* upper, float* lower, uint64_t a, uint64_t b, bool adds) {
  asm volatile(DEW_WGMMA("%33, %34, adds, 1, 1, 0, %35")
               : DEW_ALL_SUMS
               : "r"(adds ? 1 : 0), "l"(a), "l"(b), "n"(kMajor == Major::n ? 1 : 0));
}

/// Comes between writing registers and the products that use them.
__device__ __forceinline__ void open_products() {
  asm volatile("wgmma.fence.sync.aligned;" : : : "memory");
}

/// Closes the group of products that were started since the last one.
__device__ __forceinline__ void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
}

/// Waits for all groups of products but the latest `kPending`.
template <int kPending>
__device__ __forceinline__ void finish_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(kPending) : "memory");
}

/// Lets products read what this thread has written to shared memory, once a barrier follows.
__device__ __forceinline__ void show_to_products() {
  asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
}

/// The compiler does not know that a product runs in the background. This keeps it from moving a register's
/// reads or writes past this point.
__device__ __forceinline__ void pin(float& value) {
  asm volatile("" : "+f"(value) : : "memory");
}

__device__ __forceinline__ void pin(uint4& value) {
  asm volatile("" : "+r"(value.x), "+r"(value.y), "+r"(value.z), "+r"(value.w) : : "memory");
}

}  // namespace dew::cuda::ptx

#undef DEW_WGMMA
#undef DEW_ALL_SUMS
#undef DEW_SUMS

#endif
