// The units of processors with AVX-512: vdpbf16ps, VNNI and AMX.

#include "backend/cpu/units/units.h"

#ifdef __x86_64__
#include <hwy/base.h>
#include <immintrin.h>

#include <cstring>
#include <utility>

HWY_PUSH_ATTRIBUTES("avx512f,avx512bw,avx512vl,avx512vnni,avx512bf16")
namespace dew::cpu {
namespace {

#include "backend/cpu/units/vector_kernels-inl.h"
// After the vector kernels, which it builds on.
#include "backend/cpu/units/amx_kernels-inl.h"

struct Avx512 {
  static constexpr int64_t kLanes = 16;
  static constexpr int kRows = 6;
  static constexpr int kPanels = 4;
  using Sums = __m512;

  static Sums zero() { return _mm512_setzero_ps(); }
  static Sums load(const float* from) { return _mm512_loadu_ps(from); }
  static void store(float* to, Sums sums) { _mm512_storeu_ps(to, sums); }
  static __m512i repeat(const void* four_bytes) {
    int32_t word = 0;
    std::memcpy(&word, four_bytes, sizeof word);
    return _mm512_set1_epi32(word);
  }
};

struct Avx512Bf16 : Avx512 {
  using Avx512::load;
  static __m512i load(const Bf16* from) { return _mm512_loadu_si512(from); }
  static Sums dot(Sums sums, __m512i a, __m512i b) {
    return _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
  }
};

/// vpdpbusd takes one side unsigned, so B gets 128 added and the sums start with the correction.
struct Avx512Vnni : Avx512 {
  using Ints = __m512i;
  // GCC 12 warns of the undefined vector inside the forms without a mask.
  static constexpr __mmask16 kAll = 0xffff;

  using Avx512::load;
  static Ints load(const int32_t* from) { return _mm512_loadu_si512(from); }
  static Ints load(const int8_t* from) {
    return _mm512_xor_si512(_mm512_loadu_si512(from), _mm512_set1_epi8(-128));
  }
  static Ints start(const GroupScale& group) { return _mm512_set1_epi32(group.correction); }
  static Ints dot(Ints sums, Ints a, Ints b) {
    asm("vpdpbusd %2, %1, %0"
        : "+v"(sums)
        : "v"(b), "v"(a));  // around the intrinsic, GCC 12 copies every sum
    return sums;
  }
  static Sums widen(const Bf16* from) {
    const __m256i halves = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
    return _mm512_castsi512_ps(_mm512_maskz_slli_epi32(kAll, _mm512_maskz_cvtepu16_epi32(kAll, halves), 16));
  }
  static Sums scaled(Ints sums, float scale) {
    return _mm512_mul_ps(_mm512_maskz_cvtepi32_ps(kAll, sums), _mm512_set1_ps(scale));
  }
  static Sums multiply_add(Sums x, Sums y, Sums addend) { return _mm512_fmadd_ps(x, y, addend); }
};

/// In assembly, since GCC 12's intrinsics do not declare the memory that they read, and stores to it vanish.
struct Amx {
  static void configure(const TileConfig& config) { asm volatile("ldtilecfg %0" : : "m"(config) : "memory"); }

  template <int kTile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "n"(kTile));
  }
  template <int kTile>
  static void load(const void* from, int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "n"(kTile) : "memory");
  }
  /// For what need not stay in the first-level cache.
  template <int kTile>
  static void stream(const void* from, int64_t stride) {
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "n"(kTile) : "memory");
  }
  template <int kTile>
  static void store(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "n"(kTile) : "memory");
  }
  template <class T, int kSums, int kA, int kB>
  static void dot() {
    if constexpr (std::is_same_v<T, Bf16>) {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(kSums), "n"(kA), "n"(kB));
    } else {
      asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(kSums), "n"(kA), "n"(kB));
    }
  }
};

}  // namespace

const Bf16Unit kAmxBf16{"AMX bf16", TileSquare<Amx>::multiply, 32};
const Bf16Unit kAvx512Bf16{"AVX-512 BF16", PairTiles<Avx512Bf16>::multiply, 2};
const Int8Unit kAmxInt8{"AMX int8", TileSquare<Amx>::multiply_groups<Avx512Vnni>};
const Int8Unit kAvx512Vnni{"AVX-512 VNNI", QuadTiles<Avx512Vnni>::multiply};

}  // namespace dew::cpu
HWY_POP_ATTRIBUTES
#endif
