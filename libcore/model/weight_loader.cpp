#include "model/weight_loader.h"

#include <algorithm>
#include <vector>

#include "backend/packing.h"
#include "base/error.h"

namespace dew {
namespace {

int64_t width_of(const Parameter& parameter) {
  return parameter.role == Role::vector ? 1 : parameter.shape.cols;
}

}  // namespace

WeightLoader::WeightLoader(Weights& weights)
    : weights_(weights),
      backend_(weights.backend()),
      masters_(weights.memory().pool(pools::kWeights, weights.held().size() * size_of(DType::f32))) {
  if (const int64_t bytes = weights.held().packed_bytes(); bytes > 0)
    packed_ = weights.memory().pool(pools::kPackedWeights, bytes);
}

void WeightLoader::store(const Parameter& parameter, int64_t first_row, std::span<float> values,
                         Rounding rounding) const {
  const int64_t width = width_of(parameter);
  const int64_t rows = std::ssize(values) / width;
  if (rows * width != std::ssize(values) || (first_row + rows) * width > parameter.shape.size() ||
      (parameter.is_packed() && first_row % op::Panels::kRows != 0)) {
    throw InternalError("cannot store {} values from row {} of {}", values.size(), first_row, parameter.name);
  }
  if (!weights_.held().has(parameter.name)) return;
  const Parameter& held = weights_.held().at(parameter.name);
  const int64_t first_held = weights_.first_held_row(parameter);
  const Range kept =
      Range{first_row, first_row + rows}.overlap({first_held, first_held + held.shape.size() / width});
  if (!kept.empty())
    store_held(held, kept.begin - first_held,
               values.subspan((kept.begin - first_row) * width, kept.size() * width), rounding);
}

void WeightLoader::store_held(const Parameter& parameter, int64_t first_row, std::span<float> values,
                              Rounding rounding) const {
  const int64_t width = width_of(parameter);
  const int64_t rows = std::ssize(values) / width;
  if (!parameter.is_packed()) {
    backend_.upload(masters_ + (parameter.offset + first_row * width) * size_of(DType::f32),
                    std::as_bytes(values));
    return;
  }
  const Tensor matrix{.data = values.data(), .rows = rows, .cols = width};
  const op::Panels panels = panels_at(parameter, first_row, rows);
  if (backend_.traits().host_addressable) return pack(matrix, panels, rounding);
  std::vector<std::byte> codes(panels.values.bytes());
  std::vector<std::byte> scales(panels.scales.bytes());
  op::Panels on_host = panels;
  on_host.values.data = codes.data();
  on_host.scales.data = scales.data();
  pack(matrix, on_host, rounding);
  backend_.upload(panels.values.data, codes);
  if (panels.scales) backend_.upload(panels.scales.data, scales);
}

void WeightLoader::clear_row(const Parameter& parameter, int64_t row) const {
  constexpr int64_t kRows = op::Panels::kRows;
  if (!weights_.held().has(parameter.name)) return;
  const Parameter& held = weights_.held().at(parameter.name);
  row -= weights_.first_held_row(parameter);
  if (row < 0 || row >= held.shape.rows) return;
  const op::Panels panel = panels_at(held, row / kRows * kRows, kRows);
  // A panel holds a run of each row in turn. Where there are scales, those make the row zeros.
  const Tensor& part = panel.scales ? panel.scales : panel.values;
  const int64_t run = panel.values.dtype == DType::i8 ? size_of(part.dtype) : 4;
  std::vector<std::byte> bytes(part.bytes());
  backend_.download(bytes, part.data);
  for (int64_t at = row % kRows * run; at < part.bytes(); at += kRows * run)
    std::fill_n(&bytes[at], run, std::byte{});
  backend_.upload(part.data, bytes);
}

op::Panels WeightLoader::panels_at(const Parameter& parameter, int64_t first_row, int64_t rows) const {
  const DType dtype = parameter.panels.values.dtype;
  const op::Panels before = op::Panels::of({first_row, parameter.shape.cols}, dtype);
  op::Panels panels = op::Panels::of({rows, parameter.shape.cols}, dtype);
  panels.values.data = packed_ + parameter.offset + before.values.bytes();
  panels.scales.data = packed_ + parameter.scales_offset() + before.scales.bytes();
  return panels;
}

}  // namespace dew
