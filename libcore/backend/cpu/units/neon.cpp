// The units of 64-bit Arm: BFMMLA and SDOT.

#include "backend/cpu/units/units.h"

#ifdef __aarch64__
#include <arm_neon.h>
#include <hwy/base.h>

#include <cstring>
#include <utility>

// Clang 14 takes no architecture here, and hides the two intrinsics, so those are in assembly.
#ifdef __clang__
HWY_PUSH_ATTRIBUTES("dotprod,bf16")
#else
HWY_PUSH_ATTRIBUTES("arch=armv8.2-a+dotprod+bf16")
#endif
namespace dew::cpu {
namespace {

#include "backend/cpu/units/vector_kernels-inl.h"

struct NeonBf16 {
  static constexpr int kRows = 6;
  using Sums = float32x4_t;

  static Sums zero() { return vdupq_n_f32(0); }
  static Sums load(const float* upper, const float* lower) {
    return vcombine_f32(vld1_f32(upper), vld1_f32(lower));
  }
  static void store(float* upper, float* lower, Sums sums) {
    vst1_f32(lower, vget_high_f32(sums));
    vst1_f32(upper, vget_low_f32(sums));
  }
  static uint16x8_t load(const Bf16* upper, const Bf16* lower) {
    return vcombine_u16(vld1_u16(upper), vld1_u16(lower));
  }
  /// Two columns, from two steps of pairs of four columns: the first two, or the last.
  static uint16x8_t zip(const Bf16* first, const Bf16* second, bool last) {
    const uint32x4_t x = vreinterpretq_u32_u16(vld1q_u16(first));
    const uint32x4_t y = vreinterpretq_u32_u16(vld1q_u16(second));
    return vreinterpretq_u16_u32(last ? vzip2q_u32(x, y) : vzip1q_u32(x, y));
  }
  static Sums dot(Sums sums, uint16x8_t a, uint16x8_t b) {
    asm("bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(a), "w"(b));
#ifndef __clang__
    asm volatile("" : : "w"(sums));  // or GCC 12 zips all of B first, and spills sums
#endif
    return sums;
  }
};

struct NeonDot {
  static constexpr int64_t kLanes = 4;
  static constexpr int kRows = 5;
  static constexpr int kPanels = 1;
  using Sums = float32x4_t;
  using Ints = int32x4_t;

  static Sums zero() { return vdupq_n_f32(0); }
  static Sums load(const float* from) { return vld1q_f32(from); }
  static void store(float* to, Sums sums) { vst1q_f32(to, sums); }
  static int8x16_t repeat(const int8_t* four_bytes) {
    int32_t word = 0;
    std::memcpy(&word, four_bytes, sizeof word);
    return vreinterpretq_s8_s32(vdupq_n_s32(word));
  }
  static int8x16_t load(const int8_t* from) { return vld1q_s8(from); }
  static Ints start(const GroupScale& /*group*/) { return vdupq_n_s32(0); }
  static Ints dot(Ints sums, int8x16_t a, int8x16_t b) {
    asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
    return sums;
  }
  static Sums widen(const Bf16* from) { return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(from), 16)); }
  static Sums scaled(Ints sums, float scale) { return vmulq_n_f32(vcvtq_f32_s32(sums), scale); }
  static Sums multiply_add(Sums x, Sums y, Sums addend) { return vfmaq_f32(addend, x, y); }
};

}  // namespace

const Bf16Unit kNeonBf16{"BFMMLA", SquareTiles<NeonBf16>::multiply, 4};
const Int8Unit kNeonDot{"SDOT", QuadTiles<NeonDot>::multiply};

}  // namespace dew::cpu
HWY_POP_ATTRIBUTES
#endif
