#pragma once

#include "backend/ops/panels.h"

namespace dew {

/// Rounds and lays out an f32 `matrix` in `panels`. Both are in the host's memory, and `panels` holds zeros.
/// With i8, a group that is not finite gets a scale that is not either.
void pack(const Tensor& matrix, const op::Panels& panels);

inline float element_of(const op::Panels& matrix, int64_t row, int64_t col) {
  const int64_t index = matrix.value_index(row, col);
  if (matrix.values.dtype == DType::f32) return matrix.values.as<float>()[index];
  if (matrix.values.dtype == DType::bf16) return from_bf16(matrix.values.as<Bf16>()[index]);
  return static_cast<float>(matrix.values.as<int8_t>()[index]) *
         from_bf16(matrix.scales.as<Bf16>()[matrix.scale_index(row, col)]);
}

}  // namespace dew
