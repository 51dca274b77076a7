#pragma once

#include "backend/cuda/launch.cuh"

namespace dew::cuda {

/// A `cap` of 0 is none.
__device__ inline float soft_cap(float score, float cap) {
  return cap > 0 ? cap * tanhf(score / cap) : score;
}

}  // namespace dew::cuda
