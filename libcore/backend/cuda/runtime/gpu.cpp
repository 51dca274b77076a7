#include "backend/cuda/runtime/gpu.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/runtime/context.h"
#include "backend/cuda/runtime/cublaslt.h"
#include "base/error.h"

namespace dew {
namespace cuda {
namespace {

/// The first compute capability with bf16 tensor cores.
constexpr int kMinComputeMajor = 8;
constexpr int64_t kGibibyte = int64_t{1} << 30;

struct Peak {
  std::string_view name;
  double flops;
};

/// The published dense bf16 rates. Names must match whole, since a MIG slice's name starts with its card's.
constexpr std::array kPeaks = {
    Peak{"NVIDIA A100-SXM4-40GB", 312e12}, Peak{"NVIDIA A100-SXM4-80GB", 312e12},
    Peak{"NVIDIA A100-PCIE-40GB", 312e12}, Peak{"NVIDIA A100 80GB PCIe", 312e12},
    Peak{"NVIDIA H100 PCIe", 756e12},      Peak{"NVIDIA H100 80GB HBM3", 989.4e12},
    Peak{"NVIDIA H200", 989.4e12},
};

std::optional<double> peak_flops_of(std::string_view name) {
  const auto* peak = std::ranges::find(kPeaks, name, &Peak::name);
  return peak == kPeaks.end() ? std::nullopt : std::optional(peak->flops);
}

cudaDeviceProp properties_of(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "describe the GPU");
  return properties;
}

int count_devices() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "ask for the driver's version");
  if (driver == 0) throw DataError("no NVIDIA driver is installed");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw DataError("the NVIDIA driver supports CUDA {}.{}, and this build needs CUDA {}", driver / 1000,
                    driver % 1000 / 10, CUDART_VERSION / 1000);
  }
  if (status == cudaErrorNoDevice) return 0;
  check(status, "start");
  return count;
}

void require_present(int device) {
  const int count = count_devices();
  if (count == 0) throw DataError("the NVIDIA driver finds no GPU");
  if (device >= count) throw DataError("there is no GPU {}; the last is cuda:{}", device, count - 1);
}

void require_usable(int device) {
  require_present(device);
  const cudaDeviceProp properties = properties_of(device);
  if (properties.major < kMinComputeMajor) {
    throw DataError("the {} has compute capability {}.{}, and dew needs {}.0 or later", properties.name,
                    properties.major, properties.minor, kMinComputeMajor);
  }
  cublaslt();
  check(cudaSetDevice(device), "open the GPU");
}

}  // namespace

int compute_capability(int device) {
  const cudaDeviceProp properties = properties_of(device);
  return 10 * properties.major + properties.minor;
}

BackendTraits describe_gpu(int device) {
  const cudaDeviceProp properties = properties_of(device);
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measure the GPU's memory");
  // The margin is for what no plan counts: kernels loaded on first use, graphs, and rounding to pages.
  const int64_t usable = static_cast<int64_t>(free) - std::min(kGibibyte, static_cast<int64_t>(free) / 4);
  return {.name = "cuda",
          .hardware = properties.name,
          .prefers_bf16 = true,
          .asynchronous = true,
          .class_multiple = 128,
          // Chunks decide the order of sums, so their size must not depend on what happens to be free.
          .chunk_bytes = std::min(kGibibyte, static_cast<int64_t>(total) / 32),
          .useful_activations = usable,  // more than fit
          .memory_bytes = usable,
          .peak_flops = peak_flops_of(properties.name)};
}

}  // namespace cuda

int visible_gpus() {
  try {
    return cuda::count_devices();
  } catch (const DataError&) {
    return 0;
  }
}

std::string gpu_uuid(int device) {
  cuda::require_present(device);
  const cudaUUID_t uuid = cuda::properties_of(device).uuid;
  return {uuid.bytes, sizeof uuid.bytes};
}

std::optional<std::string> cuda_obstacle(int device) {
  try {
    cuda::require_usable(device);
    return std::nullopt;
  } catch (const DataError& error) {
    return error.what();
  }
}

}  // namespace dew
