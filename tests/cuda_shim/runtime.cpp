// Stand-ins for the CUDA runtime's calls on devices and memory. Copies and fills wait as the runtime's page
// "API synchronization behavior" says, and no more.

#include <cuda_runtime_api.h>

#include <cstring>
#include <string_view>
#include <vector>

#include "cuda_shim/controls.h"
#include "cuda_shim/fenced.h"
#include "cuda_shim/memory.h"
#include "cuda_shim/streams.h"

using namespace dew::cuda::shim;

namespace {

constexpr int kMultiprocessors = 108;

void check_side(const void* start, size_t bytes, bool on_device, std::string_view what) {
  if (on_device) return require_device(start, bytes, what);
  if (is_device(start)) fault("{} is device memory, against the copy's kind", what);
  if (is_pinned(start) && !is_pinned(start, bytes)) fault("{} of {} bytes is out of bounds", what, bytes);
}

void copy(void* to, const void* from, size_t bytes) {
  if (is_device(to)) open_device_memory(to, bytes, "a copy's destination");
  if (is_device(from)) open_device_memory(from, bytes, "a copy's source");
  std::memcpy(to, from, bytes);
}

bool is_pageable(const void* start) {
  return !is_device(start) && !is_pinned(start);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

const char* cudaGetErrorString(cudaError_t status) {
  switch (status) {
    case cudaSuccess: return "no error";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorNoDevice: return "no CUDA-capable device is detected";
    case cudaErrorInvalidDevice: return "invalid device ordinal";
    case cudaErrorUnsupportedPtxVersion:
      return "the provided PTX was compiled with an unsupported toolchain.";
    default: return "unknown error";
  }
}

cudaError_t cudaGetLastError() {
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return cudaDriverGetVersion(version);
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = settings.devices;
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= settings.devices) return cudaErrorInvalidDevice;
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  std::string_view(settings.card).copy(properties->name, sizeof properties->name - 1);
  properties->totalGlobalMem = settings.memory_bytes;
  properties->uuid.bytes[15] = static_cast<char>(settings.first_device + device);
  properties->major = settings.compute_major;
  properties->multiProcessorCount = kMultiprocessors;
  properties->sharedMemPerBlockOptin = settings.max_shared_bytes();
  return device >= 0 && device < settings.devices ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
  *total = settings.memory_bytes;
  *available = *total - device_bytes_in_use();
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** start, size_t bytes) {
  forbid_during_capture("cudaMalloc");
  if (bytes > settings.memory_bytes - device_bytes_in_use()) return cudaErrorMemoryAllocation;
  ++counters.allocations;
  *start = bytes > 0 ? allocate_device(bytes) : nullptr;
  return cudaSuccess;
}

cudaError_t cudaFree(void* start) {
  if (start == nullptr) return cudaSuccess;
  synchronize_device();
  free_device(start);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** start, size_t bytes, unsigned /*flags*/) {
  forbid_during_capture("allocating pinned memory");
  ++counters.allocations;
  *start = allocate_pinned(bytes);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** start, size_t bytes) {
  return cudaHostAlloc(start, bytes, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void* start) {
  if (start == nullptr) return cudaSuccess;
  synchronize_device();
  free_pinned(start);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* start, int value, size_t bytes, cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  require_device(start, bytes, "a fill");
  queue(stream, [=] {
    open_device_memory(start, bytes, "a fill");
    fill_bytes(start, value, bytes);
  });
  return cudaSuccess;
}

cudaError_t cudaMemset(void* start, int value, size_t bytes) {
  return cudaMemsetAsync(start, value, bytes, nullptr);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  if (kind != cudaMemcpyDefault) {
    const bool within = kind == cudaMemcpyDeviceToDevice;
    check_side(to, bytes, within || kind == cudaMemcpyHostToDevice, "a copy's destination");
    check_side(from, bytes, within || kind == cudaMemcpyDeviceToHost, "a copy's source");
  }
  if (!is_pageable(from) && !is_pageable(to)) {
    queue(stream, [=] { copy(to, from, bytes); });
    return cudaSuccess;
  }
  if (is_capturing(stream)) fault("a copy with pageable memory is illegal during capture");
  if (is_pageable(to)) {
    queue(stream, [=] { copy(to, from, bytes); });
    synchronize(stream);
    return cudaSuccess;
  }
  // The driver may wait for the stream before it stages pageable memory, but nothing may rely on that.
  ++counters.synchronisations;
  const auto* first = static_cast<const std::byte*>(from);
  queue(stream, [to, staged = std::vector(first, first + bytes)] { copy(to, staged.data(), staged.size()); });
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  forbid_during_capture("cudaMemcpy");
  cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  if (is_pinned(to) || is_pinned(from)) synchronize(nullptr);
  return cudaSuccess;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
