#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>

namespace dew::cuda {

/// The part of NCCL (2.13 or later) that dew calls. It is spelt out, so that a build needs no NCCL; a test
/// compares it with NVIDIA's header where that is installed.
struct Nccl {
  struct UniqueId {
    std::array<char, 128> bytes;
  };
  struct Group;
  using Communicator = Group*;
  using Result = int;

  static constexpr Result kSuccess = 0;
  static constexpr int kUint8 = 1;
  static constexpr int kFloat32 = 7;
  static constexpr int kSum = 0;

  const char* (*error_string)(Result);
  const char* (*last_error)(Communicator);
  Result (*get_unique_id)(UniqueId*);
  Result (*init_rank)(Communicator*, int ranks, UniqueId, int rank);
  Result (*destroy)(Communicator);
  Result (*abort)(Communicator);
  Result (*get_async_error)(Communicator, Result*);
  Result (*group_start)();
  Result (*group_end)();
  Result (*reduce)(const void* send, void* receive, size_t count, int type, int operation, int root,
                   Communicator, cudaStream_t);
  Result (*broadcast)(const void* send, void* receive, size_t count, int type, int root, Communicator,
                      cudaStream_t);
};

/// Loads the library on first use, or throws a DataError that says why it cannot. The tests' host shim
/// defines this function in place of nccl.cpp.
const Nccl& nccl();

}  // namespace dew::cuda
