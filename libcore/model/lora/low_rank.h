#pragma once

#include <cstdint>
#include <span>

namespace dew {

/// rows += scale B A, for B [count, rank] and A [rank, inputs]. Each sum runs in the order of the ranks.
void add_low_rank(std::span<float> rows, std::span<const float> b, std::span<const float> a, int64_t rank,
                  float scale);

}  // namespace dew
