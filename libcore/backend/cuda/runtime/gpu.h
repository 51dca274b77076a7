#pragma once

#include "backend/backend.h"

namespace dew::cuda {

constexpr int kHopper = 90;

/// 80 for 8.0.
int compute_capability(int device);

/// The traits of `device`, which must be the current one, with the memory that it has free now.
BackendTraits describe_gpu(int device);

}  // namespace dew::cuda
