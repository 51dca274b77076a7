// Makes dew-train-shim see as many stand-in GPUs as SHIM_GPUS says.

#include <cstdlib>

#include "cuda_shim/controls.h"

namespace {

[[gnu::constructor]] void count_gpus() {
  if (const char* count = std::getenv("SHIM_GPUS"))
    dew::cuda::shim::settings.devices = static_cast<int>(std::strtol(count, nullptr, 10));
}

}  // namespace
