#include "backend/packing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "backend/q4_packing.h"
#include "base/parallel.h"

namespace dew {
namespace {

constexpr int64_t kRows = op::Panels::kRows;
constexpr int64_t kGroup = op::Panels::kGroup;

/// Loops over a whole group have a constant length, which lets the compiler use vectors.
template <class T>
using Group = std::array<T, kGroup>;

/// The scale, in bf16, at which the group's largest magnitude is at most 127.
uint16_t scale_of(const Group<float>& group) {
  int32_t largest = 0;  // magnitudes are ordered as their bits are, with NaN last
  for (const float value : group) largest = std::max(largest, std::bit_cast<int32_t>(value) & INT32_MAX);
  const float exact = std::bit_cast<float>(largest) / 127;
  if (!std::isfinite(exact)) return to_bf16(NAN);
  return std::isnormal(exact) ? static_cast<uint16_t>((std::bit_cast<uint32_t>(exact) + 0xffffU) >> 16) : 0;
}

Group<int8_t> quantise(Group<float> group, float scale, Rounding rounding) {
  constexpr float kShifter = 0x1.8p23F;  // adding it leaves the nearest integer in the lowest bits
  Group<int8_t> quantised{};
  if (!std::isnormal(scale)) return quantised;
  const float inverse = 1 / scale;
  if (rounding == Rounding::stochastic) {
    for (float& value : group) value += dither_for(value) * scale;
  }
  for (int64_t i = 0; i < kGroup; ++i)
    quantised[i] = static_cast<int8_t>(std::bit_cast<int32_t>(group[i] * inverse + kShifter));
  return quantised;
}

/// Stores a row's elements from `col` on, four bytes at a time.
template <class T>
void spread(const T* from, int64_t count, const op::Panels& panels, int64_t row, int64_t col) {
  constexpr int64_t kRun = 4 / sizeof(T);
  T* to = panels.values.as<T>() + panels.value_index(row, col);
  for (int64_t i = 0; i < count; i += kRun) std::memcpy(to + i * kRows, from + i, 4);
}

/// Packs up to kGroup elements of a row, from `col` on.
void pack_group(const Tensor& matrix, int64_t row, int64_t col, const op::Panels& panels, Rounding rounding) {
  const int64_t count = std::min(kGroup, matrix.cols - col);
  const float* from = matrix.as<float>() + row * matrix.cols + col;
  if (panels.values.dtype == DType::f32) return spread(from, count, panels, row, col);
  Group<float> group{};
  std::copy_n(from, count, group.begin());
  if (panels.values.dtype == DType::bf16) {
    Group<Bf16> rounded;
    for (int64_t i = 0; i < kGroup; ++i) rounded[i] = to_bf16(group[i]);
    return spread(rounded.data(), count, panels, row, col);
  }
  const Bf16 scale = scale_of(group);
  panels.scales.as<Bf16>()[panels.scale_index(row, col)] = scale;
  spread(quantise(group, from_bf16(scale), rounding).data(), kGroup, panels, row, col);
}

}  // namespace

void pack(const Tensor& matrix, const op::Panels& panels, Rounding rounding) {
  parallel_blocks(matrix.rows, kRows, [&](int64_t begin, int64_t end) {
    if (panels.is_q4()) return pack_q4(matrix, begin, end, panels, rounding);
    for (int64_t col = 0; col < matrix.cols; col += kGroup) {
      for (int64_t row = begin; row < end; ++row) pack_group(matrix, row, col, panels, rounding);
    }
  });
}

}  // namespace dew
