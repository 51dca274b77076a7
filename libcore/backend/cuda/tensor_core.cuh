#pragma once

// Inline PTX for sm_80 and later. Each function is emulated in tests/cuda_shim/tensor_core.h.
// A register holds two bf16, the first in its low half. Below, g is lane / 4 and t is lane % 4 * 2.

#include <cstdint>

#include "backend/cuda/launch.cuh"

#ifdef DEW_CUDA_SHIM
#include "cuda_shim/tensor_core.h"
#else

namespace dew::cuda::ptx {

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// A B + C by a whole warp, for A [16, 16] and B [16, 8]. A lane holds
///   a: A[g][t, t + 1], A[g + 8][t, t + 1], A[g][t + 8, t + 9], A[g + 8][t + 8, t + 9]
///   b: B[t, t + 1][g], B[t + 8, t + 9][g]
///   c: C[g][t], C[g][t + 1], C[g + 8][t], C[g + 8][t + 1]
__device__ __forceinline__ float4 multiply_add(uint4 a, uint2 b, float4 c) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  return c;
}

/// Four 8 x 8 matrices from shared memory, by a whole warp. Lane 8 i + r names row r of matrix i, which is
/// 16 aligned bytes. Each lane gets M[g][t, t + 1] of each matrix.
__device__ __forceinline__ uint4 load_matrices(const void* row) {
  uint4 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
               : "r"(shared_address(row))
               : "memory");
  return m;
}

/// The same, but each lane gets M[t, t + 1][g].
__device__ __forceinline__ uint4 load_matrices_transposed(const void* row) {
  uint4 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
               : "r"(shared_address(row))
               : "memory");
  return m;
}

/// Starts to copy 16 aligned bytes from global to shared memory, or to write zeros unless `present`.
__device__ __forceinline__ void start_copy(void* to, const void* from, bool present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(present ? 16 : 0)
               : "memory");
}

/// Waits for this thread's copies. Other threads may read them after a barrier.
__device__ __forceinline__ void finish_copies() {
  asm volatile("cp.async.wait_all;" : : : "memory");
}

/// Closes the group of copies that this thread has started since it last did so.
__device__ __forceinline__ void commit_copies() {
  asm volatile("cp.async.commit_group;" : : : "memory");
}

/// Waits for all of this thread's groups of copies but the latest `kPending`.
template <int kPending>
__device__ __forceinline__ void finish_copy_groups() {
  asm volatile("cp.async.wait_group %0;" : : "n"(kPending) : "memory");
}

/// 2^x in one instruction. Minus infinity, and all that would be subnormal, give 0.
__device__ __forceinline__ float power_of_two(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

}  // namespace dew::cuda::ptx

#endif
