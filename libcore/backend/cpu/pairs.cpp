#define HWY_TARGET_INCLUDE "backend/cpu/pairs.cpp"
#include "backend/cpu/per_target-inl.h"

#include "backend/cpu/product-inl.h"
// After product-inl.h.
#include "backend/cpu/pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

#include "backend/cpu/units/vector_kernels-inl.h"

struct Widening {
  static constexpr int64_t kLanes = HWY_NAMESPACE::kLanes;
  static constexpr int kRows = kLanes == 1 ? 1 : 4;
  static constexpr int kPanels = HWY_TARGET == HWY_AVX3 ? 4 : 1;
  using Sums = Vec;
  using Pairs = hn::Vec<Words>;

  static HWY_INLINE Sums zero() { return splat(0); }
  static HWY_INLINE Sums load(const float* from) { return Whole().load(from); }
  static HWY_INLINE void store(float* to, Sums sums) { Whole().store(to, sums); }
  static HWY_INLINE Pairs load(const Bf16* from) { return load_words(from); }
  static HWY_INLINE Pairs repeat(const Bf16* pair) {
    uint32_t word = 0;
    std::memcpy(&word, pair, sizeof word);
    return hn::Set(Words(), word);
  }
  static HWY_INLINE Sums dot(Sums sums, Pairs a, Pairs b) {
    return hn::MulAdd(second_of_pairs(a), second_of_pairs(b),
                      hn::MulAdd(first_of_pairs(a), first_of_pairs(b), sums));
  }
};

constexpr Bf16Unit kWidening{"f32", PairTiles<Widening>::multiply, 2};

/// How many rows ahead packing prefetches: the hardware prefetcher misses strided reads.
constexpr int64_t kPairRowsAhead = 8;
/// What is transposed through the stack at once.
constexpr int64_t kStagedDepth = 128;

/// As bf16, in the upper half of each word.
template <class At, class T>
HWY_INLINE hn::Vec<Words> upper_halves(At at, const T* row) {
  if constexpr (std::is_same_v<T, Bf16>) return hn::BitCast(Words(), at.load(row));
  return rounded_words(at.load(row)) & hn::Set(Words(), 0xffff0000);
}

template <class T>
void interleave(Rows<const T> b, Shape shape, const PairPanels& out) {
  const int64_t panel_stride = out.panels().stride;
  const int64_t cols = round_up(shape.cols, kPanelRows);
  for (int64_t step = 0; step < out.depth; step += 2) {
    Bf16* pairs = out.data + step * kPanelRows;
    const auto store = [&](uint64_t col, hn::Vec<Words> words) {
      Bf16* place = pairs + col / kPanelRows * panel_stride + col % kPanelRows * 2;
      hn::StoreU(words, Words(), reinterpret_cast<uint32_t*>(place));
    };
    const int64_t filled = step < shape.rows ? shape.cols : 0;
    const T* first = b.data + std::min(step, shape.rows - 1) * b.stride;
    const T* second = step + 1 < shape.rows ? first + b.stride : nullptr;
    each_vector(filled, [&](auto at) {
      prefetch(first, kPairRowsAhead * b.stride + at.offset);
      prefetch(first, (kPairRowsAhead + 1) * b.stride + at.offset);
      const auto lower = hn::ShiftRight<16>(upper_halves(at, first));
      store(at.offset, second ? lower | upper_halves(at, second) : lower);
    });
    for (int64_t col = round_up(filled, kLanes); col < cols; col += kLanes) store(col, hn::Zero(Words()));
  }
}

/// Pairs are transposed as if they were floats.
template <class T>
auto as_words(Rows<T> rows) {
  using Word = std::conditional_t<std::is_const_v<T>, const float, float>;
  return Rows<Word>{reinterpret_cast<Word*>(rows.data), rows.stride / 2};
}

}  // namespace

const Bf16Unit& bf16_unit(const Context& context) {
  return context.units->bf16 != nullptr ? *context.units->bf16 : kWidening;
}

void pack_pairs(Rows<const Bf16> b, Shape shape, const PairPanels& out) {
  interleave(b, shape, out);
}

void pack_pairs(Rows<const float> b, Shape shape, const PairPanels& out) {
  interleave(b, shape, out);
}

void pack_transposed_pairs(Rows<const Bf16> b, Shape shape, const PairPanels& out) {
  const bool has_words = b.stride % 2 == 0 && reinterpret_cast<uintptr_t>(b.data) % sizeof(float) == 0;
  for (int64_t col = 0; col < shape.rows; col += kPanelRows) {
    const int64_t cols = std::min(kPanelRows, shape.rows - col);
    const Rows<float> panel = as_words(Rows<Bf16>{out.panels()[col / kPanelRows], 2 * kPanelRows});
    int64_t step = has_words && cols == kPanelRows ? shape.cols / 2 * 2 : 0;
    transpose(as_words(b.from(col, 0)), {cols, step / 2}, panel);
    for (; step < out.depth; step += kStagedDepth) {
      alignas(64) std::array<Bf16, kPanelRows * kStagedDepth> staged{};
      const Rows<Bf16> rows{staged.data(), kStagedDepth};
      if (step < shape.cols)
        pack_rows(b.from(col, step), {cols, std::min(kStagedDepth, shape.cols - step)}, rows);
      transpose(as_words(rows), {kPanelRows, std::min(kStagedDepth, out.depth - step) / 2},
                panel.from(step / 2, 0));
    }
  }
}

void pack_rows(Rows<const Bf16> x, Shape shape, Rows<Bf16> out) {
  for (int64_t row = 0; row < shape.rows; ++row) {
    std::memcpy(out[row], x[row], shape.cols * sizeof(Bf16));
    std::fill(out[row] + shape.cols, out[row] + out.stride, 0);
  }
}

void pack_transposed_rows(Rows<const Bf16> x, Shape shape, Rows<Bf16> out) {
  constexpr int64_t kDepth = 32;  // a cache line of each row of `out`
  constexpr int64_t kCols = 256;
  alignas(64) std::array<Bf16, kCols * kDepth> staged;
  for (int64_t step = 0; step < out.stride; step += kDepth) {
    const PairPanels pairs{staged.data(), std::min(kDepth, out.stride - step)};
    const int64_t first = std::min(step, shape.rows);
    for (int64_t col = 0; col < shape.cols; col += kCols) {
      const int64_t cols = std::min(kCols, shape.cols - col);
      interleave(x.from(first, col), {std::min(kDepth, shape.rows - first), cols}, pairs);
      for (int64_t part = 0; part < cols; part += kPanelRows) {
        transpose(as_words(Rows<Bf16>{pairs.panels()[part / kPanelRows], 2 * kPanelRows}),
                  {pairs.depth / 2, std::min(kPanelRows, cols - part)}, as_words(out.from(col + part, step)));
      }
    }
  }
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
