#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backend/backend.h"

namespace dew {

struct CudaOptions {
  int device = 0;
  /// Replays each program as a captured CUDA graph.
  bool graphs = true;
  /// Uses the flash kernels where they apply.
  bool flash = true;
  /// Takes those on wgmma where the card has it. Tests turn this off to reach the others.
  bool wgmma = true;
  /// First compares them with the general path, and falls back on it if they differ. Tests turn this off, as
  /// it would hide their faults.
  bool check_flash = true;
  /// About the most workspace that general attention takes.
  int64_t attention_bytes = int64_t{256} << 20;
};

/// The GPUs that this process sees; 0 where CUDA cannot start.
int visible_gpus();

/// The same for every process that sees that GPU, whatever its number there. Does not open the GPU. Throws if
/// there is none.
std::string gpu_uuid(int device);

/// Throws if NCCL is missing.
void load_nccl();

/// Why that GPU cannot be used (no driver, no device, too old, no cuBLASLt, a build without CUDA), if so.
/// Otherwise it becomes the calling thread's device.
std::optional<std::string> cuda_obstacle(int device);

/// Throws cuda_obstacle()'s reason, if there is one. The back end is for the calling thread alone.
std::unique_ptr<Backend> make_cuda_backend(const CudaOptions& options = {});

}  // namespace dew
