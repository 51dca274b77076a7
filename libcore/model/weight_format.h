#pragma once

#include <cstdint>

#include "graph/parameters.h"

namespace dew {

/// How frozen matrices are held. `automatic` follows their file.
enum class WeightFormat : uint8_t { automatic, f32, bf16, q8, q4 };

constexpr DType panel_type(WeightFormat format) {
  switch (format) {
    case WeightFormat::bf16: return DType::bf16;
    case WeightFormat::q8: return DType::i8;
    case WeightFormat::q4: return DType::u4x2;
    default: return DType::f32;
  }
}

/// A model's format gives each matrix its own. q4 leaves 8 bits to the embedding and the head, which suffer
/// most from fewer.
inline WeightFormat format_of(const ParameterSpec& matrix, WeightFormat model) {
  return model == WeightFormat::q4 && matrix.per_class ? WeightFormat::q8 : model;
}

}  // namespace dew
