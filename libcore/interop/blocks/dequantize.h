#pragma once

#include <span>

namespace dew::blocks {

/// Fills `values`, a whole number of blocks, from the blocks at `bytes`. `Block` is one of block_formats.h.
/// No product is rounded, so any order of operations gives llama.cpp's values.
template <class Block>
void dequantize(const char* bytes, std::span<float> values);

}  // namespace dew::blocks
