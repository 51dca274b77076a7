#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "backend/cpu/tasks.h"
#include "backend/ops/panels.h"

// The processor's bf16 and int8 multipliers. Each takes A by rows and B as op::Panels lays it out, so the
// packing and tiling around them is the same code for all.
namespace dew::cpu {

constexpr int64_t kPanelRows = op::Panels::kRows;
constexpr int64_t kPanelGroup = op::Panels::kGroup;

/// sums = A B, or sums + A B. An element's bits depend on no other row or column.
struct Bf16Block {
  Rows<const Bf16> a;  // [rows, depth]
  Rows<const Bf16> b;  // [panels, depth / 2, kPanelRows, 2]
  Rows<float> sums;    // [rows, panels * kPanelRows]
  int64_t rows = 0;
  int64_t panels = 0;
  int64_t depth = 0;  // a multiple of the unit's
  bool adds = false;
};

struct Bf16Unit {
  std::string_view name;
  void (*multiply)(const Bf16Block&);
  int64_t depth_multiple;  // divides op::Panels::kBf16Multiple
};

/// Describes kPanelGroup elements of a row of A.
struct GroupScale {
  float scale = 0;
  int32_t correction = 0;  // -128 times their sum, for an instruction that adds 128 to B to make it unsigned
};

/// sums = A B. Each group's sum is exact, and they are scaled and added in order, so all units give the same
/// bits.
struct Int8Block {
  Rows<const int8_t> a;             // [rows, depth]
  Rows<const GroupScale> a_scales;  // [rows, groups]
  Rows<const int8_t> b;             // [panels, depth / 4, kPanelRows, 4]
  Rows<const Bf16> b_scales;        // [panels, groups, kPanelRows]
  Rows<float> sums;                 // [rows, panels * kPanelRows]
  int64_t rows = 0;
  int64_t panels = 0;
  int64_t groups = 0;
};

struct Int8Unit {
  std::string_view name;
  void (*multiply)(const Int8Block&);
};

/// Either may be null.
struct Units {
  const Bf16Unit* bf16 = nullptr;
  const Int8Unit* int8 = nullptr;
};

/// The units of this processor that are faster than its f32 vectors; best first.
std::vector<const Bf16Unit*> bf16_units();
std::vector<const Int8Unit*> int8_units();

/// Whether a unit's results on some small blocks are those of plain f32 loops.
bool multiplies_correctly(const Bf16Unit& unit);
bool multiplies_correctly(const Int8Unit& unit);

/// The best units that multiply correctly. Warns of those that do not.
Units best_units(const std::vector<const Bf16Unit*>& bf16, const std::vector<const Int8Unit*>& int8);

// Each exists only on its own architecture.
extern const Bf16Unit kAmxBf16, kAvx512Bf16, kNeonBf16;
extern const Int8Unit kAmxInt8, kAvx512Vnni, kAvxVnni, kNeonDot;

}  // namespace dew::cpu
