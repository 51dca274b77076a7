#define HWY_TARGET_INCLUDE "backend/cpu/q4_panel.cpp"
#include "backend/cpu/per_target-inl.h"

#include "backend/cpu/matmul-inl.h"
#include "backend/cpu/panel-inl.h"

// Panels of 4-bit weights: their product with inputs in 8 bits, and their values in f32.
HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

using WordVec = hn::Vec<Words>;
using IntVec = hn::Vec<Ints>;

constexpr int64_t kQ4Group = op::Panels::kQ4Group;
constexpr int64_t kWordsBytes = 4 * kPanelRows;  // eight columns of a panel

/// Each byte's code for the first four of a word's columns, or for the last four.
HWY_INLINE WordVec load_codes(const uint8_t* values, int64_t lane, int half) {
  const WordVec words = load_words(values + 4 * lane);
  return (half == 0 ? words : hn::ShiftRight<4>(words)) & hn::Set(Words(), 0x0f0f0f0f);
}

// A lane's running sum of products of four codes with four levels. Where the processor multiplies bytes, it
// is two sums of 16 bits, which a whole group cannot overflow: 16 x 15 x 127 is below 2^15.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
#if HWY_TARGET == HWY_AVX2
#define DEW_X86(name) _mm256_##name
#else
#define DEW_X86(name) _mm512_##name
#endif
HWY_INLINE IntVec add_products(WordVec codes, const int8_t* levels, IntVec sums) {
  int32_t four = 0;
  std::memcpy(&four, levels, sizeof four);
  sums.raw = DEW_X86(add_epi16)(sums.raw, DEW_X86(maddubs_epi16)(codes.raw, hn::Set(Ints(), four).raw));
  asm("" : "+v"(sums.raw));  // or GCC puts the additions off, and spills the products
  return sums;
}

HWY_INLINE IntVec total_of(IntVec sums) {
  return IntVec{DEW_X86(madd_epi16)(sums.raw, DEW_X86(set1_epi16)(1))};
}
#undef DEW_X86
#elif HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
HWY_INLINE IntVec add_products(WordVec codes, const int8_t* levels, IntVec sums) {
  int32_t four = 0;
  std::memcpy(&four, levels, sizeof four);
  const int8x16_t left = vreinterpretq_s8_u32(codes.raw);
  const int8x16_t right = vreinterpretq_s8_s32(vdupq_n_s32(four));
  const int16x8_t pairs =
      vpaddq_s16(vmull_s8(vget_low_s8(left), vget_low_s8(right)), vmull_high_s8(left, right));
  return IntVec(vreinterpretq_s32_s16(vaddq_s16(vreinterpretq_s16_s32(sums.raw), pairs)));
}

HWY_INLINE IntVec total_of(IntVec sums) {
  return IntVec(vpaddlq_s16(vreinterpretq_s16_s32(sums.raw)));
}
#else
HWY_INLINE IntVec add_products(WordVec codes, const int8_t* levels, IntVec sums) {
  for (int i = 0; i < 4; ++i) {
    const WordVec code = hn::ShiftRightSame(codes, 8 * i) & hn::Set(Words(), 0xf);
    sums += hn::BitCast(Ints(), code) * hn::Set(Ints(), levels[i]);
  }
  return sums;
}

HWY_INLINE IntVec total_of(IntVec sums) {
  return sums;
}
#endif

/// A group's sums are exact. They are scaled and added in order.
template <int kRows, int kPanels>
HWY_NOINLINE void q4_pass(const Pass& pass, Lookahead& lookahead, float* out) {
  constexpr int kCount = kPanels * kRows * kAcross;
  std::array<Vec, kCount> totals{};
  HWY_UNROLL(32)
  for (int i = 0; i < kCount; ++i) totals[i] = splat(0);
  const auto* x = static_cast<const Q4Input*>(pass.x);
  const auto* values = static_cast<const uint8_t*>(pass.values);
  const Bf16* scales = pass.scales;
  const int64_t stride = pass.x_stride;
  const int64_t second = pass.second_values;
  const int64_t second_scales = pass.second_scales;
  Lookahead ahead = lookahead;
  for (const Q4Input* end = x + pass.depth / kQ4Group; x != end; ++x, scales += 2 * kPanelRows) {
    std::array<IntVec, kCount> sums{};
    HWY_UNROLL(32)
    for (int i = 0; i < kCount; ++i) sums[i] = hn::Zero(Ints());
    HWY_UNROLL(4)
    for (int col = 0; col < kQ4Group; col += 8, values += kWordsBytes) {
      advance<kPanels>(ahead, second);
      HWY_UNROLL(64)
      for (int turn = 0; turn < 2 * kCount; ++turn) {
        const int half = turn / kCount;
        const Place<kRows> at(turn % kCount);
        sums[turn % kCount] = add_products(load_codes(values + at.panel * second, at.lane, half),
                                           &x[at.row * stride].levels[col + 4 * half], sums[turn % kCount]);
      }
    }
    HWY_UNROLL(32)
    for (int i = 0; i < kCount; ++i) {
      const Place<kRows> at(i);
      const Bf16* own = scales + at.panel * second_scales;
      if (at.row == 0 && at.lane == 0) prefetch(own, 8 * kPanelRows);
      const WordVec pairs = load_words(own + 2 * at.lane);
      const Q4Input& group = x[at.row * stride];
      const Vec products = hn::ConvertTo(Floats(), total_of(sums[i])) * splat(group.scale);
      totals[i] = hn::MulAdd(products, first_of_pairs(pairs),
                             hn::MulAdd(splat(group.sum), second_of_pairs(pairs), totals[i]));
    }
  }
  lookahead = ahead;
  HWY_UNROLL(32)
  for (int i = 0; i < kCount; ++i) Whole{i * kLanes}.store(out, totals[i]);
}

template <int kPanels, int... kIndex>
PassKernel q4_pass_for(int64_t rows, std::integer_sequence<int, kIndex...> /*heights*/) {
  static constexpr std::array<PassKernel, sizeof...(kIndex)> kKernels{q4_pass<kIndex + 1, kPanels>...};
  return kKernels[rows - 1];
}

}  // namespace

PassKernel q4_pass_kernel(int64_t rows, bool two_panels) {
  if (two_panels) return q4_pass_for<2>(rows, std::make_integer_sequence<int, kPassRows / 2>());
  return q4_pass_for<1>(rows, std::make_integer_sequence<int, kPassRows>());
}

void unpack_q4(const op::Panels& weights, int64_t panel, int64_t first, int64_t count, float* out) {
  const uint8_t* values = rows_of<uint8_t>(weights.values)[panel];
  const Bf16* scales = rows_of<Bf16>(weights.scales)[panel];
  for (int64_t word = first / 8; word * 8 < first + count; ++word) {
    const int64_t place = word * 8 - first;
    HWY_UNROLL(4)
    for (int64_t lane = 0; lane < kPanelRows; lane += kLanes) {
      const WordVec words = load_words(values + word * kWordsBytes + 4 * lane);
      const WordVec pairs = load_words(scales + 2 * (word * 8 / kQ4Group * kPanelRows + lane));
      HWY_UNROLL(8)
      for (int col = 0; col < 8; ++col) {
        if (place + col < 0 || place + col >= count) continue;
        const WordVec code = hn::ShiftRightSame(words, col % 4 * 8 + (col & 4)) & hn::Set(Words(), 0xf);
        Whole{(place + col) * kPanelRows + lane}.store(
            out, hn::MulAdd(hn::ConvertTo(Floats(), hn::BitCast(Ints(), code)), first_of_pairs(pairs),
                            second_of_pairs(pairs)));
      }
    }
  }
}

void quantise_for_q4(const float* x, int64_t count, Q4Input* groups) {
  for (int64_t col = 0; col < count; col += kQ4Group, ++groups) {
    const auto [scale, sum] = quantise_bytes(x + col, std::min(kQ4Group, count - col), groups->levels);
    groups->scale = scale;
    groups->sum = scale * static_cast<float>(sum);
  }
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
