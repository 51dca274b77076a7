#pragma once

#include <cstdint>

#include "backend/tensor.h"
#include "base/arithmetic.h"

namespace dew::op {

/// A frozen matrix, packed once into panels of kRows rows, which a product reads from start to end. A panel
/// holds 4 bytes of each row in turn: one f32, two bf16 or four i8, as the processors' dot products take
/// them. With i8, each kGroup columns of a row share a scale. All padding is zero.
struct Panels {
  static constexpr int64_t kRows = 16;
  static constexpr int64_t kGroup = 64;
  static constexpr int64_t kBf16Multiple = 32;

  Tensor values;  // f32, bf16 or i8 [panels, kRows * padded columns]
  Tensor scales;  // bf16 [panels, kRows * groups], present with i8

  /// The tensors, without data, that hold a matrix of `shape`.
  static constexpr Panels of(Shape shape, DType dtype) {
    const int64_t panels = divide_up(shape.rows, kRows);
    const int64_t cols = round_up(shape.cols, dtype == DType::i8     ? kGroup
                                              : dtype == DType::bf16 ? kBf16Multiple
                                                                     : 1);
    const Tensor values{.dtype = dtype, .rows = panels, .cols = kRows * cols};
    if (dtype != DType::i8) return {.values = values};
    return {.values = values,
            .scales = {.dtype = DType::bf16, .rows = panels, .cols = kRows * (cols / kGroup)}};
  }

  constexpr explicit operator bool() const { return bool{values}; }
  constexpr int64_t padded_cols() const { return values.cols / kRows; }

  constexpr int64_t value_index(int64_t row, int64_t col) const {
    const int64_t run = 4 / size_of(values.dtype);
    return row / kRows * values.cols + (col / run * kRows + row % kRows) * run + col % run;
  }
  constexpr int64_t scale_index(int64_t row, int64_t col) const {
    return row / kRows * scales.cols + col / kGroup * kRows + row % kRows;
  }
};

}  // namespace dew::op
