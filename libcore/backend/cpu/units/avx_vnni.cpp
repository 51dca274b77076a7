// VNNI on 256 bits, for Intel's processors without AVX-512.

#include "backend/cpu/units/units.h"

#ifdef __x86_64__
#include <hwy/base.h>
#include <immintrin.h>

#include <cstring>
#include <utility>

HWY_PUSH_ATTRIBUTES("avx2,fma,avxvnni")
namespace dew::cpu {
namespace {

#include "backend/cpu/units/vector_kernels-inl.h"

/// vpdpbusd takes one side unsigned, so B gets 128 added and the sums start with the correction.
struct AvxVnni {
  static constexpr int64_t kLanes = 8;
  static constexpr int kRows = 6;
  static constexpr int kPanels = 1;
  using Sums = __m256;
  using Ints = __m256i;

  static Sums zero() { return _mm256_setzero_ps(); }
  static Sums load(const float* from) { return _mm256_loadu_ps(from); }
  static void store(float* to, Sums sums) { _mm256_storeu_ps(to, sums); }
  static Ints repeat(const int8_t* four_bytes) {
    int32_t word = 0;
    std::memcpy(&word, four_bytes, sizeof word);
    return _mm256_set1_epi32(word);
  }
  static Ints load(const int8_t* from) {
    return _mm256_xor_si256(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)),
                            _mm256_set1_epi8(-128));
  }
  static Ints start(const GroupScale& group) { return _mm256_set1_epi32(group.correction); }
  static Ints dot(Ints sums, Ints a, Ints b) {
    asm("%{vex%} vpdpbusd %2, %1, %0"
        : "+x"(sums)
        : "x"(b), "x"(a));  // around the intrinsic, GCC 12 copies every sum
    return sums;
  }
  static Sums widen(const Bf16* from) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
  }
  static Sums scaled(Ints sums, float scale) {
    return _mm256_mul_ps(_mm256_cvtepi32_ps(sums), _mm256_set1_ps(scale));
  }
  static Sums multiply_add(Sums x, Sums y, Sums addend) { return _mm256_fmadd_ps(x, y, addend); }
};

}  // namespace

const Int8Unit kAvxVnni{"AVX-VNNI", QuadTiles<AvxVnni>::multiply};

}  // namespace dew::cpu
HWY_POP_ATTRIBUTES
#endif
