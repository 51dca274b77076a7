#define HWY_TARGET_INCLUDE "backend/cpu/panel.cpp"
#include "backend/cpu/per_target-inl.h"

#include "backend/cpu/matmul-inl.h"
#include "backend/cpu/panel-inl.h"
#include "backend/cpu/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

using IntVec = hn::Vec<Ints>;

/// From lane `lane` on, of column `which` of the two that start at `values`.
HWY_INLINE Vec load_column(const float* values, int64_t lane, int which) {
  return Whole{which * kPanelRows + lane}.load(values);
}

HWY_INLINE Vec load_column(const Bf16* values, int64_t lane, int which) {
  const auto pairs = load_words(values + 2 * lane);
  return which == 0 ? first_of_pairs(pairs) : second_of_pairs(pairs);
}

/// The same of four columns.
HWY_INLINE IntVec load_column(const int8_t* values, int64_t lane, int which) {
  return hn::ShiftRight<24>(
      hn::BitCast(Ints(), hn::ShiftLeftSame(load_words(values + 4 * lane), 24 - 8 * which)));
}

template <int kRows, int kCount, class Weight>
HWY_INLINE void add_column(const float* x, int64_t stride, const Weight* values, int64_t second, int which,
                           std::array<Vec, kCount>& sums) {
  HWY_UNROLL(32)
  for (int i = 0; i < kCount; ++i) {
    const Place<kRows> at(i);
    sums[i] = hn::MulAdd(splat(x[at.row * stride + which]),
                         load_column(values + at.panel * second, at.lane, which), sums[i]);
  }
}

template <int kRows, int kPanels, class Weight>
HWY_NOINLINE void float_pass(const Pass& pass, Lookahead& lookahead, float* out) {
  constexpr int kCount = kPanels * kRows * kAcross;
  std::array<Vec, kCount> sums{};
  HWY_UNROLL(32)
  for (int i = 0; i < kCount; ++i) sums[i] = splat(0);
  const auto* x = static_cast<const float*>(pass.x);
  const auto* values = static_cast<const Weight*>(pass.values);
  Lookahead ahead = lookahead;
  const int64_t stride = pass.x_stride;
  const int64_t second = pass.second_values;
  int64_t left = pass.depth;
  for (; left >= 2; left -= 2, x += 2, values += 2 * kPanelRows) {
    advance<kPanels>(ahead, second * sizeof(Weight));
    add_column<kRows, kCount>(x, stride, values, second, 0, sums);
    if (std::is_same_v<Weight, float>)
      advance<kPanels>(ahead, second * sizeof(Weight));  // a column fills a line
    add_column<kRows, kCount>(x, stride, values, second, 1, sums);
  }
  if (left > 0) add_column<kRows, kCount>(x, stride, values, second, 0, sums);
  lookahead = ahead;
  HWY_UNROLL(32)
  for (int i = 0; i < kCount; ++i) Whole{i * kLanes}.store(out, sums[i]);
}

/// Of four columns, adds the products of columns `odd` and `odd` + 2 with one pair of x. x86 does twice as
/// many of these as of f32's in a cycle. Without VNNI its 8-bit form is little faster, and saturates.
HWY_INLINE IntVec add_pairs(const int8_t* values, int64_t lane, int odd, const int16_t* x, IntVec sums) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  int32_t pair = 0;
  std::memcpy(&pair, x, sizeof pair);
  const auto both = hn::BitCast(hn::Repartition<int16_t, Ints>(), load_words(values + 4 * lane));
  const auto wide = hn::ShiftRight<8>(odd == 1 ? both : hn::ShiftLeft<8>(both));
#if HWY_TARGET == HWY_AVX2
  sums += IntVec{_mm256_madd_epi16(wide.raw, hn::Set(Ints(), pair).raw)};
#else
  sums += IntVec{_mm512_madd_epi16(wide.raw, hn::Set(Ints(), pair).raw)};
#endif
  asm("" : "+v"(sums.raw));  // or GCC puts the additions off, and spills the products
  return sums;
#else
  return sums + load_column(values, lane, odd) * hn::Set(Ints(), x[0]) +
         load_column(values, lane, odd + 2) * hn::Set(Ints(), x[1]);
#endif
}

template <int kRows, int kCount>
HWY_INLINE void add_columns(const int16_t* x, int64_t stride, const int8_t* values, int64_t second, int odd,
                            std::array<IntVec, kCount>& sums) {
  HWY_UNROLL(32)
  for (int i = 0; i < kCount; ++i) {
    const Place<kRows> at(i);
    sums[i] = add_pairs(values + at.panel * second, at.lane, odd, x + at.row * stride, sums[i]);
  }
}

/// A group's sums are exact in 32 bits. They are scaled and added in order.
template <int kRows, int kPanels>
HWY_NOINLINE void integer_pass(const Pass& pass, Lookahead& lookahead, float* out) {
  constexpr int kCount = kPanels * kRows * kAcross;
  HWY_UNROLL(32)
  for (int i = 0; i < kCount; ++i) Whole{i * kLanes}.store(out, splat(0));
  const auto* x = static_cast<const int16_t*>(pass.x);
  const auto* values = static_cast<const int8_t*>(pass.values);
  const Bf16* scales = pass.scales;
  const int64_t stride = pass.x_stride;
  const int64_t second = pass.second_values;
  Lookahead ahead = lookahead;
  for (int64_t groups = pass.depth / kPanelGroup; groups > 0; --groups, scales += kPanelRows) {
    std::array<IntVec, kCount> sums{};
    HWY_UNROLL(32)
    for (int i = 0; i < kCount; ++i) sums[i] = hn::Zero(Ints());
    for (const int16_t* end = x + kPanelGroup; x != end; x += 4, values += 4 * kPanelRows) {
      advance<kPanels>(ahead, second);
      add_columns<kRows, kCount>(x, stride, values, second, 0, sums);
      add_columns<kRows, kCount>(x + 2, stride, values, second, 1, sums);
    }
    std::array<Vec, kPanels * kAcross> factors{};
    HWY_UNROLL(32)
    for (int i = 0; i < kPanels * kAcross; ++i) {
      const Bf16* own = scales + i / kAcross * pass.second_scales;
      if (i % kAcross == 0) prefetch(own, 4 * kPanelRows);
      factors[i] = Whole{i % kAcross * kLanes}.load(own);
    }
    HWY_UNROLL(32)
    for (int i = 0; i < kCount; ++i) {
      const Whole at{i * kLanes};
      const Vec factor = factors[Place<kRows>(i).panel * kAcross + i % kAcross];
      at.store(out, hn::MulAdd(hn::ConvertTo(Floats(), sums[i]), factor, at.load(out)));
    }
  }
  lookahead = ahead;
}

template <class Weight>
void unpack_as(const Weight* values, const Bf16* scales, uint64_t first, uint64_t count, float* out) {
  constexpr uint64_t kRun = 4 / sizeof(Weight);
  for (uint64_t col = first; col < first + count; ++col, out += kPanelRows) {
    HWY_UNROLL(4)
    for (int64_t lane = 0; lane < kPanelRows; lane += kLanes) {
      const Whole at{lane};
      const auto column =
          load_column(values + col / kRun * kRun * kPanelRows, lane, static_cast<int>(col % kRun));
      if constexpr (std::is_same_v<Weight, Bf16>) {
        at.store(out, column);
      } else {
        at.store(out, hn::ConvertTo(Floats(), column) * at.load(scales + col / kPanelGroup * kPanelRows));
      }
    }
  }
}

template <int kPanels, int... kIndex>
PassKernel choose(DType weights, int64_t rows, std::integer_sequence<int, kIndex...> /*heights*/) {
  using Kernels = std::array<PassKernel, sizeof...(kIndex)>;
  static constexpr Kernels kF32{float_pass<kIndex + 1, kPanels, float>...};
  static constexpr Kernels kBf16{float_pass<kIndex + 1, kPanels, Bf16>...};
  static constexpr Kernels kI8{integer_pass<kIndex + 1, kPanels>...};
  return (weights == DType::f32 ? kF32 : weights == DType::bf16 ? kBf16 : kI8)[rows - 1];
}

/// Its panels come from the second-level cache, and the hardware's prefetcher keeps up with that.
template <int kRows, int kPanels>
HWY_NOINLINE void wide_pass(const Pass& pass, Lookahead& lookahead, float* out) {
  constexpr int kCount = kPanels * kRows * kAcross;
  std::array<Vec, kCount> sums{};
  HWY_UNROLL(32)
  for (int i = 0; i < kCount; ++i) sums[i] = splat(0);
  const auto* x = static_cast<const float*>(pass.x);
  const auto* values = static_cast<const float*>(pass.values);
  Lookahead ahead = lookahead;
  const int64_t stride = pass.x_stride;
  const int64_t second = pass.second_values;
  for (const float* end = x + pass.depth; x != end; ++x, values += kPanelRows) {
    advance<1>(ahead, 0);
    add_column<kRows, kCount>(x, stride, values, second, 0, sums);
  }
  lookahead = ahead;
  HWY_UNROLL(32)
  for (int i = 0; i < kCount; ++i) Whole{i * kLanes}.store(out, sums[i]);
}

template <int... kIndex>
PassKernel choose_wide(int64_t index, std::integer_sequence<int, kIndex...> /*shapes*/) {
  static constexpr std::array<PassKernel, sizeof...(kIndex)> kKernels{
      wide_pass<kIndex % kWideRows + 1, kIndex / kWideRows + 1>...};
  return kKernels[index];
}

}  // namespace

PassKernel wide_pass_kernel(int64_t rows, int64_t panels) {
  return choose_wide((panels - 1) * kWideRows + rows - 1,
                     std::make_integer_sequence<int, kWidePanels * kWideRows>());
}

void unpack(const op::Panels& weights, int64_t panel, int64_t first, int64_t count, float* out) {
  if (weights.is_q4()) return unpack_q4(weights, panel, first, count, out);
  if (weights.values.dtype == DType::f32)
    return copy_row(rows_of(weights.values)[panel] + first * kPanelRows, out, count * kPanelRows);
  if (weights.scales) {
    unpack_as(rows_of<int8_t>(weights.values)[panel], rows_of<Bf16>(weights.scales)[panel], first, count,
              out);
  } else {
    unpack_as(rows_of<Bf16>(weights.values)[panel], nullptr, first, count, out);
  }
}

void unpack_rows(const op::Panels& weights, int64_t panel, int64_t first, Shape shape, Rows<float> out) {
  constexpr int64_t kCols = 64;
  HWY_ALIGN std::array<float, kCols * kPanelRows> columns;
  for (int64_t col = 0; col < shape.cols; col += kCols) {
    const int64_t count = std::min(kCols, shape.cols - col);
    unpack(weights, panel, first + col, count, columns.data());
    transpose({columns.data(), kPanelRows}, {count, shape.rows}, out.from(0, col));
  }
}

PassKernel pass_kernel(DType weights, int64_t rows, bool two_panels) {
  if (weights == DType::u4x2) return q4_pass_kernel(rows, two_panels);
  if (two_panels) return choose<2>(weights, rows, std::make_integer_sequence<int, kPassRows / 2>());
  return choose<1>(weights, rows, std::make_integer_sequence<int, kPassRows>());
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
