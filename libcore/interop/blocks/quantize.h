#pragma once

#include <span>

#include "base/rounding.h"

namespace dew::blocks {

/// Writes `values`, a whole number of blocks, to `bytes`. `Block` is one of block_formats.h. The values must
/// be within the range of f16, or 127 times that for Q8_0. Each block depends on its own values alone.
template <class Block>
void quantize(std::span<const float> values, char* bytes, Rounding rounding);

/// As quantize<Q6KBlock>, but each value's squared error counts as many times as its entry in `importance`.
void quantize_q6_k(std::span<const float> values, std::span<const float> importance, char* bytes,
                   Rounding rounding);

}  // namespace dew::blocks
