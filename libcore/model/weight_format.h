#pragma once

#include <cstdint>

#include "graph/parameters.h"

namespace dew {

/// How frozen matrices are held. The first two follow their file.
enum class WeightFormat : uint8_t {
  automatic,  // the smallest format that holds a matrix exactly
  as_stored,  // the same, but a quantised matrix stays in 4 or 8 bits
  f32,
  bf16,
  q8,
  q4,
};

constexpr DType panel_type(WeightFormat format) {
  switch (format) {
    case WeightFormat::bf16: return DType::bf16;
    case WeightFormat::q8: return DType::i8;
    case WeightFormat::q4: return DType::u4x2;
    default: return DType::f32;
  }
}

/// A model's format gives each matrix its own. q4 leaves 8 bits to those that suffer most from fewer: the
/// embedding, the head, and q, k and v where query heads share their values.
inline WeightFormat format_of(const ParameterSpec& matrix, WeightFormat model) {
  const bool is_grouped_qkv = !matrix.parts.empty() && matrix.parts.back().rows < matrix.parts.front().rows;
  return model == WeightFormat::q4 && (matrix.per_class || is_grouped_qkv) ? WeightFormat::q8 : model;
}

}  // namespace dew
