#pragma once

#include <vector>

#include "backend/packing.h"

namespace dew::test {

/// The values that a matrix has once it is packed.
inline std::vector<float> as_packed(std::vector<float> values, Shape shape, DType dtype,
                                    Rounding rounding = Rounding::nearest) {
  op::Panels panels = op::Panels::of(shape, dtype);
  std::vector<float> codes(panels.values.size());
  std::vector<Bf16> scales(panels.scales.size());
  panels.values.data = codes.data();
  panels.scales.data = scales.data();
  pack({.data = values.data(), .rows = shape.rows, .cols = shape.cols}, panels, rounding);
  for (int64_t index = 0; index < shape.size(); ++index)
    values[index] = element_of(panels, index / shape.cols, index % shape.cols);
  return values;
}

}  // namespace dew::test
