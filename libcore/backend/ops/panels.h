#pragma once

#include <cstdint>

#include "backend/tensor.h"
#include "base/arithmetic.h"

namespace dew::op {

/// A frozen matrix, packed once into panels of kRows rows, which a product reads from start to end. A panel
/// holds 4 bytes of each row in turn, as the processors' dot products take them: one f32, two bf16, four i8,
/// or eight 4-bit codes, of which the low halves of the bytes come first. All padding is zero.
///
/// With i8, an element is its code times the scale of its kGroup columns. With u4x2, it is its code times the
/// scale plus the offset of its kQ4Group columns.
struct Panels {
  static constexpr int64_t kRows = 16;
  static constexpr int64_t kGroup = 64;
  static constexpr int64_t kQ4Group = 32;
  static constexpr int64_t kBf16Multiple = 32;

  Tensor values;  // f32, bf16, i8 or u4x2 [panels, kRows * the elements of a padded row]
  Tensor scales;  // bf16 [panels, kRows * groups] with i8; twice as wide with u4x2, each before its offset

  /// The tensors, without data, that hold a matrix of `shape`.
  static constexpr Panels of(Shape shape, DType dtype) {
    const int64_t panels = divide_up(shape.rows, kRows);
    const auto part = [&](DType type, int64_t cols) {
      return Tensor{.dtype = type, .rows = panels, .cols = kRows * cols};
    };
    const int64_t groups = divide_up(shape.cols, dtype == DType::i8 ? kGroup : kQ4Group);
    switch (dtype) {
      case DType::i8: return {part(dtype, groups * kGroup), part(DType::bf16, groups)};
      case DType::u4x2: return {part(dtype, groups * kQ4Group / 2), part(DType::bf16, 2 * groups)};
      case DType::bf16: return {part(dtype, round_up(shape.cols, kBf16Multiple))};
      default: return {part(dtype, shape.cols)};
    }
  }

  constexpr explicit operator bool() const { return bool{values}; }
  constexpr bool is_q4() const { return values.dtype == DType::u4x2; }
  constexpr int64_t padded_cols() const { return values.cols / kRows * (is_q4() ? 2 : 1); }

  constexpr int64_t value_index(int64_t row, int64_t col) const {
    const int64_t run = 4 / size_of(values.dtype);
    const int64_t word = is_q4() ? col / 8 : col / run;
    return row / kRows * values.cols + (word * kRows + row % kRows) * run + col % run;
  }
  /// The code of column `col`, from its byte of u4x2.
  static constexpr int code_in(uint8_t byte, int64_t col) { return byte >> (col & 4) & 0xf; }
  constexpr int64_t scale_index(int64_t row, int64_t col) const {
    const int64_t in_panel =
        is_q4() ? 2 * (col / kQ4Group * kRows + row % kRows) : col / kGroup * kRows + row % kRows;
    return row / kRows * scales.cols + in_panel;
  }
};

}  // namespace dew::op
