// Processors with these units are rarely at hand when a kernel changes, so none is used unchecked. The
// numbers are small and whole, so that every order of sums gives the same result.

#include <algorithm>
#include <array>

#include "backend/cpu/units/units.h"
#include "base/console.h"
#include "base/random.h"

namespace dew::cpu {
namespace {

// Between them they reach every tile of every kernel.
constexpr std::array kCheckedRows = {1, 2, 3, 4, 11, 16, 25, 38};
constexpr int64_t kCheckedPanels = 7;
constexpr int64_t kCheckedCols = kCheckedPanels * kPanelRows;
constexpr int64_t kCheckedGroups = 2;
constexpr int64_t kCheckedDepth = kCheckedGroups * kPanelGroup;
constexpr int64_t kMostRows = kCheckedRows.back();

/// A and B hold whole numbers from -127 to 127, which both types hold exactly.
template <class T>
struct CheckedProduct {
  std::vector<T> a = std::vector<T>(kMostRows * kCheckedDepth);
  std::vector<T> b = std::vector<T>(kCheckedCols * kCheckedDepth);
  std::vector<float> wanted = std::vector<float>(kMostRows * kCheckedCols);

  /// `scale(row, col, group)` multiplies a group's sum.
  CheckedProduct(DType dtype, T (*encode)(float), FunctionRef<float(int64_t, int64_t, int64_t)> scale) {
    const auto draw = [](uint64_t seed, size_t count) {
      std::vector<float> values(count);
      for (size_t index = 0; index < count; ++index)
        values[index] = static_cast<float>(Random(seed).bits(index) % 255) - 127;
      return values;
    };
    const std::vector<float> left = draw(1, a.size());
    const std::vector<float> right = draw(2, b.size());  // [depth, cols]
    std::ranges::transform(left, a.begin(), encode);
    const op::Panels layout = op::Panels::of({kCheckedCols, kCheckedDepth}, dtype);
    for (int64_t index = 0; index < std::ssize(b); ++index)
      b[layout.value_index(index % kCheckedCols, index / kCheckedCols)] = encode(right[index]);

    for (int64_t row = 0; row < kMostRows; ++row) {
      for (int64_t group = 0; group < kCheckedGroups; ++group) {
        std::array<float, kCheckedCols> sums{};
        for (int64_t step = group * kPanelGroup; step < (group + 1) * kPanelGroup; ++step) {
          for (int64_t col = 0; col < kCheckedCols; ++col)
            sums[col] += left[row * kCheckedDepth + step] * right[step * kCheckedCols + col];
        }
        for (int64_t col = 0; col < kCheckedCols; ++col)
          wanted[row * kCheckedCols + col] += sums[col] * scale(row, col, group);
      }
    }
  }

  Rows<const T> a_from(int64_t step) const { return {&a[step], kCheckedDepth}; }
  Rows<const T> b_from(int64_t step) const { return {&b[step * kPanelRows], kCheckedDepth * kPanelRows}; }

  /// `multiply(rows, sums)` must write those rows and no other.
  bool agrees(FunctionRef<void(int64_t, Rows<float>)> multiply) const {
    constexpr float kUntouched = 0.25F;
    return std::ranges::all_of(kCheckedRows, [&](int64_t rows) {
      std::vector<float> sums(wanted.size() + kCheckedCols, kUntouched);
      multiply(rows, {sums.data(), kCheckedCols});
      const auto end = sums.begin() + rows * kCheckedCols;
      return std::equal(sums.begin(), end, wanted.begin()) &&
             std::count(end, sums.end(), kUntouched) == sums.end() - end;
    });
  }
};

template <class Unit>
const Unit* first_correct(const std::vector<const Unit*>& units) {
  for (const Unit* unit : units) {
    if (multiplies_correctly(*unit)) return unit;
    console::warn("the {} kernel gives wrong results on this processor, so dew does without it", unit->name);
  }
  return nullptr;
}

}  // namespace

bool multiplies_correctly(const Bf16Unit& unit) {
  const CheckedProduct<Bf16> product(DType::bf16, to_bf16, [](int64_t, int64_t, int64_t) { return 1.F; });
  return product.agrees([&](int64_t rows, Rows<float> sums) {
    for (int64_t step = 0; step < kCheckedDepth; step += kPanelGroup)
      unit.multiply(
          {product.a_from(step), product.b_from(step), sums, rows, kCheckedPanels, kPanelGroup, step > 0});
  });
}

bool multiplies_correctly(const Int8Unit& unit) {
  const auto scale_of = [](int64_t index, int64_t group) {
    return static_cast<float>(1 + (index + group) % 3);
  };
  const CheckedProduct<int8_t> product(
      DType::i8, [](float value) { return static_cast<int8_t>(value); },
      [&](int64_t row, int64_t col, int64_t group) { return scale_of(row, group) * scale_of(col, group); });

  std::vector<GroupScale> a_scales(kMostRows * kCheckedGroups);
  for (int64_t index = 0; index < std::ssize(product.a); ++index) {
    GroupScale& own = a_scales[index / kPanelGroup];
    own.scale = scale_of(index / kCheckedDepth, index % kCheckedDepth / kPanelGroup);
    own.correction -= 128 * product.a[index];
  }
  const op::Panels layout = op::Panels::of({kCheckedCols, kCheckedDepth}, DType::i8);
  std::vector<Bf16> b_scales(layout.scales.size());
  for (int64_t col = 0; col < kCheckedCols; ++col) {
    for (int64_t group = 0; group < kCheckedGroups; ++group)
      b_scales[layout.scale_index(col, group * kPanelGroup)] = to_bf16(scale_of(col, group));
  }
  return product.agrees([&](int64_t rows, Rows<float> sums) {
    unit.multiply({product.a_from(0),
                   {a_scales.data(), kCheckedGroups},
                   product.b_from(0),
                   {b_scales.data(), layout.scales.cols},
                   sums,
                   rows,
                   kCheckedPanels,
                   kCheckedGroups});
  });
}

Units best_units(const std::vector<const Bf16Unit*>& bf16, const std::vector<const Int8Unit*>& int8) {
  return {first_correct(bf16), first_correct(int8)};
}

}  // namespace dew::cpu
