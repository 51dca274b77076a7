#include "backend/cpu/units/units.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace dew::cpu {
namespace {

template <class Unit>
std::vector<const Unit*> present(std::initializer_list<std::pair<const Unit*, bool>> all) {
  std::vector<const Unit*> units;
  for (const auto& [unit, is_present] : all) {
    if (is_present) units.push_back(unit);
  }
  return units;
}

#if defined(__x86_64__)

/// Clang 14's __builtin_cpu_supports() knows neither AMX nor AVX-VNNI.
struct ExtendedFeatures {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

  explicit ExtendedFeatures(unsigned subleaf) { __get_cpuid_count(7, subleaf, &eax, &ebx, &ecx, &edx); }
};

bool has_avx512_vnni() {
  return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512vnni");
}

bool has_amx() {
  constexpr unsigned kBf16TileAndInt8 = 1U << 22 | 1U << 24 | 1U << 25;
  // Linux ends a process that uses the tiles without having asked, and it may refuse.
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return has_avx512_vnni() && (ExtendedFeatures(0).edx & kBf16TileAndInt8) == kBf16TileAndInt8 &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

#endif

}  // namespace

std::vector<const Bf16Unit*> bf16_units() {
#if defined(__x86_64__)
  // On Intel's processors vdpbf16ps is slower than f32.
  return present<Bf16Unit>(
      {{&kAmxBf16, has_amx()},
       {&kAvx512Bf16, __builtin_cpu_is("amd") && has_avx512_vnni() && __builtin_cpu_supports("avx512bf16")}});
#elif defined(__aarch64__)
  return present<Bf16Unit>({{&kNeonBf16, (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0}});
#else
  return {};
#endif
}

std::vector<const Int8Unit*> int8_units() {
#if defined(__x86_64__)
  constexpr unsigned kAvxVnniBit = 1U << 4;
  return present<Int8Unit>(
      {{&kAmxInt8, has_amx()},
       {&kAvx512Vnni, has_avx512_vnni()},
       {&kAvxVnni, __builtin_cpu_supports("avx2") && (ExtendedFeatures(1).eax & kAvxVnniBit) != 0}});
#elif defined(__aarch64__)
  return present<Int8Unit>({{&kNeonDot, (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0}});
#else
  return {};
#endif
}

}  // namespace dew::cpu
