#pragma once

// The host emulation of backend/cuda/tensor_core.cuh, which includes this file and says what each one does.

#include <vector_types.h>

#include <cstdint>

#include "cuda_shim/fault.h"

namespace dew::cuda::ptx {

uint32_t shared_address(const void* pointer, shim::Site site = {});

float4 multiply_add(uint4 a, uint2 b, float4 c, shim::Site site = {});

/// Stricter than a GPU: a bank conflict, which would only be slow there, is a fault.
uint4 load_matrices(const void* row, shim::Site site = {});
uint4 load_matrices_transposed(const void* row, shim::Site site = {});

/// The target holds NaN from the start of a copy to its finish, which shows up a missing wait, and a missing
/// barrier on either side.
void start_copy(void* to, const void* from, bool present, shim::Site site = {});
void finish_copies();
void commit_copies();
void finish_copy_groups(int pending);
template <int kPending>
void finish_copy_groups() {
  finish_copy_groups(kPending);
}

float power_of_two(float x);

}  // namespace dew::cuda::ptx

namespace dew::cuda::shim {

/// The shared address of a block's first byte.
constexpr uint32_t kSharedStart = 1024;

/// For a thread that exits: its copies would land in another block's memory.
void check_copies_finished();

}  // namespace dew::cuda::shim
