#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <string_view>
#include <vector>

#include "cuda_shim/scheduler.h"

// The stand-in device is as lazy as CUDA allows: work runs only when the host waits for it.
namespace dew::cuda::shim {

using Work = std::function<void()>;

/// Adds the work to the stream, or to the graph that the stream is capturing.
void queue(cudaStream_t stream, Work work);

struct ArgumentAddresses {
  std::vector<const void*> certain;
  std::vector<const void*> possible;  // the words of structs
};

void queue_kernel(cudaStream_t stream, const Grid& grid, const ArgumentAddresses& addresses);

bool is_capturing(cudaStream_t stream);
/// For the calls that CUDA refuses while any stream is capturing.
void forbid_during_capture(std::string_view call);

/// Lets a stream catch up, as a device might at any time. It counts as no wait.
void run_queued(cudaStream_t stream);
void synchronize(cudaStream_t stream);
void synchronize_device();

}  // namespace dew::cuda::shim
