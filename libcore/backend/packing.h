#pragma once

#include "backend/ops/panels.h"
#include "base/rounding.h"

namespace dew {

/// Rounds and lays out an f32 `matrix` in `panels`. Both are in the host's memory, and `panels` holds zeros.
/// A group of i8 or u4x2 that is not finite gets a scale that is not either. A group that has only 16 evenly
/// spaced values, as a 4-bit file gives, keeps them in u4x2 but for rounding to bf16.
void pack(const Tensor& matrix, const op::Panels& panels, Rounding rounding = Rounding::nearest);

inline float element_of(const op::Panels& matrix, int64_t row, int64_t col) {
  const int64_t index = matrix.value_index(row, col);
  if (matrix.values.dtype == DType::f32) return matrix.values.as<float>()[index];
  if (matrix.values.dtype == DType::bf16) return from_bf16(matrix.values.as<Bf16>()[index]);
  const Bf16* scale = matrix.scales.as<Bf16>() + matrix.scale_index(row, col);
  if (!matrix.is_q4()) return static_cast<float>(matrix.values.as<int8_t>()[index]) * from_bf16(*scale);
  const int code = op::Panels::code_in(matrix.values.as<uint8_t>()[index], col);
  return static_cast<float>(code) * from_bf16(scale[0]) + from_bf16(scale[1]);
}

}  // namespace dew
