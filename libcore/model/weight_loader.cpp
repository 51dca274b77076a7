#include "model/weight_loader.h"

#include "backend/packing.h"
#include "base/error.h"

namespace dew {

WeightLoader::WeightLoader(Weights& weights)
    : backend_(weights.backend()),
      masters_(weights.memory().pool(pools::kWeights, weights.layout().size() * size_of(DType::f32))) {
  if (const int64_t bytes = weights.layout().packed_bytes(); bytes > 0)
    packed_ = weights.memory().pool(pools::kPackedWeights, bytes);
}

void WeightLoader::store(const Parameter& parameter, int64_t first_row, std::span<float> values) const {
  const int64_t width = parameter.role == Role::vector ? 1 : parameter.shape.cols;
  const int64_t rows = std::ssize(values) / width;
  if (rows * width != std::ssize(values) || (first_row + rows) * width > parameter.shape.size() ||
      (parameter.is_packed() && first_row % op::Panels::kRows != 0)) {
    throw InternalError("cannot store {} values from row {} of {}", values.size(), first_row, parameter.name);
  }
  if (!parameter.is_packed()) {
    backend_.upload(masters_ + (parameter.offset + first_row * width) * size_of(DType::f32),
                    std::as_bytes(values));
    return;
  }
  const DType dtype = parameter.panels.values.dtype;
  const op::Panels before = op::Panels::of({first_row, width}, dtype);
  op::Panels panels = op::Panels::of({rows, width}, dtype);
  panels.values.data = packed_ + parameter.offset + before.values.bytes();
  panels.scales.data = packed_ + parameter.scales_offset() + before.scales.bytes();
  pack({.data = values.data(), .rows = rows, .cols = width}, panels);
}

}  // namespace dew
