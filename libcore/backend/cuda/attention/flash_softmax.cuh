#pragma once

// The softmax as the flash kernels compute it: a tile at a time going forward, and again from each query's
// log-sum-exp going backward.

#include <cfloat>

#include "backend/cuda/attention/flash_walk.cuh"

namespace dew::cuda::flash {

/// The softmax of a row so far, in base 2.
struct OnlineSoftmax {
  float maximum = -FLT_MAX;  // finite, so that a row which has seen no key subtracts no infinities
  float total = 0;           // the lane's part of the sum of 2^(score - maximum)

  /// Turns scores into weights, and rescales the sums of earlier tiles to the new maximum.
  template <int kScores, int kSums>
  __device__ __forceinline__ void add_tile(float (&scores)[kScores], float scale, float (&sums)[kSums]) {
    float largest = scores[0];
#pragma unroll
    for (const float score : scores) largest = fmaxf(largest, score);
    const float new_maximum = fmaxf(maximum, quad_max(largest) * scale);
    const float decay = ptx::power_of_two(maximum - new_maximum);
    maximum = new_maximum;
    total *= decay;
#pragma unroll
    for (float& sum : sums) sum *= decay;
#pragma unroll
    for (float& score : scores) {
      score = ptx::power_of_two(fmaf(score, scale, -maximum));
      total += score;
    }
  }

  /// Divides the sums by the softmax's denominator, and returns its natural logarithm.
  template <int kSums>
  __device__ __forceinline__ float finish(float (&sums)[kSums]) const {
    const float denominator = quad_sum(total);
    const float inverse = denominator == 0 ? 0 : 1 / denominator;
#pragma unroll
    for (float& sum : sums) sum *= inverse;
    return denominator == 0 ? 0 : (maximum + log2f(denominator)) * std::numbers::ln2_v<float>;
  }
};

/// What the backward pass knows about one head of one query. All zeros is a query that sees no key.
struct alignas(16) QueryStats {
  float log_sum;  // in base 2
  float delta;
  Range seen;
};
static_assert(sizeof(QueryStats) == 16, "one cp.async copies it");

__device__ __forceinline__ float weight_of(float score, const Problem& problem, float log_sum) {
  return ptx::power_of_two(fmaf(score, problem.scale * kLog2E, -log_sum));
}

/// A lane's part of the dot product of two rows that its quad shares.
template <int kDim>
__device__ __forceinline__ float partial_dot(const __nv_bfloat16* x, const __nv_bfloat16* y) {
  float sum = 0;
#pragma unroll
  for (int chunk = 0; chunk < kDim / kChunk; chunk += 4) {
    const uint4 x_bits = reinterpret_cast<const uint4*>(x)[chunk + lane() % 4];
    const uint4 y_bits = reinterpret_cast<const uint4*>(y)[chunk + lane() % 4];
    const auto add = [&](uint32_t x_pair, uint32_t y_pair) {
      sum = fmaf(__uint_as_float(x_pair << 16), __uint_as_float(y_pair << 16), sum);
      sum = fmaf(__uint_as_float(x_pair & 0xffff0000), __uint_as_float(y_pair & 0xffff0000), sum);
    };
    add(x_bits.x, y_bits.x);
    add(x_bits.y, y_bits.y);
    add(x_bits.z, y_bits.z);
    add(x_bits.w, y_bits.w);
  }
  return sum;
}

/// A quad computes its query's statistics. Past the sequence's end it repeats the last, so that no load waits
/// on a branch.
template <int kDim>
__device__ __forceinline__ QueryStats compute_stats(const Problem& problem, const Source& d_out,
                                                    const BlockWork& work, int query) {
  query = std::min(query, problem.length - 1);
  const Target out = problem.rows(problem.out, problem.query_heads, work.sequence, work.head);
  return {.log_sum = problem.log_sum_of(work, query) * kLog2E,
          .delta = quad_sum(partial_dot<kDim>(out.row(query), d_out.row(query))),
          .seen = problem.keys_seen_by(work.sequence, query)};
}

}  // namespace dew::cuda::flash
