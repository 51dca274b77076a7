// A kernel file names itself in HWY_TARGET_INCLUDE and includes this first. Highway then compiles the file
// once for each instruction set, into namespace dew::cpu::HWY_NAMESPACE. Headers named *-inl.h are read once
// in each of those passes, so they have no include guard.

#ifndef HWY_DISABLED_TARGETS
// Leaves AVX-512, AVX2, NEON and the compiler's baseline, whose vector sizes are all constants.
// A better target has a lower bit.
#define DEW_BEYOND_NEON (HWY_NEON - (2LL << HWY_HIGHEST_TARGET_BIT_X86))
#define HWY_DISABLED_TARGETS ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3 | DEW_BEYOND_NEON | HWY_RVV)
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "backend/cpu/tasks.h"
#include "backend/cpu/units/units.h"
#include "backend/ops/ops.h"

// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backend/cpu/vectors-inl.h"
#include "backend/cpu/kernels-inl.h"
// clang-format on
