// The instructions are in assembly, so that the compiler can neither merge nor drop any. GCC 12's intrinsics
// for tiles also hide what they read, and lose the stores that configure them.
#include "dot_products.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>

namespace {

enum class Type { bf16, int8 };

/// A lane of 32 bits multiplies and adds two pairs of bf16, or four of int8.
constexpr double operations_per_lane(Type type) {
  return type == Type::bf16 ? 4 : 8;
}

// Two normal bf16 values near 1, or four int8 values. Zeros would draw less power, and flatter the clock.
constexpr int32_t kOperand = 0x3F5A3F6B;
constexpr int64_t kVectorRounds = 20'000'000;

template <Type kType>
__attribute__((target("avx512f"))) double on_avx512() {
  constexpr int kLanes = 16;
  constexpr int kChains = 24;
  using Vector = int32_t __attribute__((vector_size(4 * kLanes)));
  const Vector operand = Vector{} + kOperand;
  Vector chains[kChains] = {};
  for (int64_t round = 0; round < kVectorRounds; ++round) {
#pragma GCC unroll 24
    for (Vector& chain : chains) {
      if constexpr (kType == Type::bf16) {
        asm volatile("vdpbf16ps %1, %1, %0" : "+v"(chain) : "v"(operand));
      } else {
        asm volatile("vpdpbusd %1, %1, %0" : "+v"(chain) : "v"(operand));
      }
    }
  }
  return operations_per_lane(kType) * kLanes * kChains * kVectorRounds;
}

__attribute__((target("avx2"))) double on_avx_vnni() {
  constexpr int kLanes = 8;
  constexpr int kChains = 14;
  using Vector = int32_t __attribute__((vector_size(4 * kLanes)));
  const Vector operand = Vector{} + kOperand;
  Vector chains[kChains] = {};
  for (int64_t round = 0; round < kVectorRounds; ++round) {
    // Without {vex} this is AVX-512's encoding. VEX reaches only the 16 registers of "x".
#pragma GCC unroll 14
    for (Vector& chain : chains) asm volatile("%{vex%} vpdpbusd %1, %1, %0" : "+x"(chain) : "x"(operand));
  }
  return operations_per_lane(Type::int8) * kLanes * kChains * kVectorRounds;
}

constexpr int kTiles = 8;
constexpr int kTileSide = 16;  // rows, and lanes of 32 bits in a row
constexpr int64_t kRowBytes = 64;

/// What ldtilecfg reads. It faults unless the reserved bytes, and the entries past the last tile, are zero.
struct alignas(64) TileConfig {
  uint8_t palette = 1;
  uint8_t start_row = 0;
  std::array<uint8_t, 14> reserved{};
  std::array<uint16_t, 16> row_bytes{};
  std::array<uint8_t, 16> rows{};
};
static_assert(sizeof(TileConfig) == 64);

template <Type kType>
double on_amx() {
  constexpr int kChains = 6;  // tmm0 to tmm5, which ldtilecfg clears
  constexpr int64_t kRounds = 3'000'000;
  TileConfig config;
  for (int tile = 0; tile < kTiles; ++tile) {
    config.row_bytes[tile] = kRowBytes;
    config.rows[tile] = kTileSide;
  }
  alignas(64) std::array<int32_t, kTileSide * kTileSide> operand;
  operand.fill(kOperand);

  asm volatile("ldtilecfg %0" : : "m"(config) : "memory");
  asm volatile("tileloadd (%0,%1,1), %%tmm6" : : "r"(operand.data()), "r"(kRowBytes) : "memory");
  asm volatile("tileloadd (%0,%1,1), %%tmm7" : : "r"(operand.data()), "r"(kRowBytes) : "memory");
  for (int64_t round = 0; round < kRounds; ++round) {
    if constexpr (kType == Type::bf16) {
      asm volatile(".irp sum,0,1,2,3,4,5\n tdpbf16ps %tmm7, %tmm6, %tmm\\sum\n .endr");
    } else {
      asm volatile(".irp sum,0,1,2,3,4,5\n tdpbssd %tmm7, %tmm6, %tmm\\sum\n .endr");
    }
  }
  asm volatile("tilerelease");
  // Each of a tile's sums takes a whole row of lanes.
  return operations_per_lane(kType) * kTileSide * kTileSide * kTileSide * kChains * kRounds;
}

struct Features {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

/// A part of CPUID's leaf 7. One that the processor lacks is all zeros.
Features extended_features(unsigned part) {
  Features found;
  __get_cpuid_count(7, part, &found.eax, &found.ebx, &found.ecx, &found.edx);
  return found;
}

bool has(unsigned word, int bit) {
  return (word >> bit & 1) != 0;
}

/// Linux kills a process that uses tiles without asking, and may refuse.
bool may_use_tiles() {
  constexpr long kRequestPermission = 0x1023;
  constexpr long kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

}  // namespace

std::vector<Loop> dot_product_loops() {
  const Features first = extended_features(0);
  const Features second = extended_features(1);
  // These two also tell whether the system saves the registers.
  const bool avx2 = __builtin_cpu_supports("avx2");
  const bool avx512 = __builtin_cpu_supports("avx512f");
  const bool amx = has(first.edx, 24) && may_use_tiles();

  std::vector<Loop> loops;
  if (avx512 && has(second.eax, 5)) loops.push_back({"bf16", "AVX-512 BF16", on_avx512<Type::bf16>});
  if (amx && has(first.edx, 22)) loops.push_back({"bf16", "AMX", on_amx<Type::bf16>});
  if (avx512 && has(first.ecx, 11)) loops.push_back({"int8", "AVX-512 VNNI", on_avx512<Type::int8>});
  if (avx2 && has(second.eax, 4)) loops.push_back({"int8", "AVX-VNNI", on_avx_vnni});
  if (amx && has(first.edx, 25)) loops.push_back({"int8", "AMX", on_amx<Type::int8>});
  return loops;
}

#else

std::vector<Loop> dot_product_loops() {
  return {};
}

#endif
