// The innermost product of linear.cpp: a few rows against one or a few panels of packed weights. Each element
// is summed in the same order, however many rows and panels there are.

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {

/// The most rows of x whose sums with one panel stay in registers.
constexpr int kPassRows = HWY_TARGET == HWY_AVX3 ? 8 : HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64 ? 6 : 2;

/// Where a panel is one vector wide, such a pass loads more than it multiplies. Many rows of f32 weights then
/// take this many rows against this many panels at once.
constexpr int kWideRows = 6;
constexpr int kWidePanels = HWY_TARGET == HWY_AVX3 ? 4 : 1;

/// A prefetch cursor ahead of the weights being read. Where several passes read the same weights, it goes
/// that much more slowly, so that memory is busy during all of them.
struct Lookahead {
  uintptr_t address = 0;  // which need not exist
  uintptr_t pace = 0;     // in bytes, for each cache line read
};

/// Some of a row of x in 8 bits, for a group of 4-bit weights.
struct Q4Input {
  std::array<int8_t, op::Panels::kQ4Group> levels;
  float scale;
  float sum;  // of the rounded values, which the weights' offset multiplies
};

/// One pass over `depth` columns of a panel.
struct Pass {
  /// f32. Against i8 weights, whole groups of i16, with the middle two of every four swapped. Against u4x2,
  /// Q4Input.
  const void* x = nullptr;
  int64_t x_stride = 0;  // in elements
  const void* values = nullptr;
  const Bf16* scales = nullptr;
  int64_t depth = 0;
  // How many elements further on each next panel is, if there are several.
  int64_t second_values = 0;
  int64_t second_scales = 0;
};

/// Writes [panels, rows, kPanelRows] sums.
using PassKernel = void (*)(const Pass& pass, Lookahead& lookahead, float* sums);

/// With `two_panels`, `rows` may be at most half of kPassRows.
PassKernel pass_kernel(DType weights, int64_t rows, bool two_panels);

/// For up to kWideRows and kWidePanels of f32.
PassKernel wide_pass_kernel(int64_t rows, int64_t panels);

/// The pass and unpack() for u4x2. See q4_panel.cpp.
PassKernel q4_pass_kernel(int64_t rows, bool two_panels);
void unpack_q4(const op::Panels& weights, int64_t panel, int64_t first, int64_t count, float* out);
void quantise_for_q4(const float* x, int64_t count, Q4Input* groups);

// What the kernels of all formats share.

/// The vectors across a panel. Every loop over them and over rows is unrolled, to keep sums in registers.
constexpr int kAcross = kPanelRows / kLanes;

template <int kPanels>
HWY_INLINE void advance(Lookahead& ahead, int64_t second_bytes) {
  HWY_UNROLL(4)
  for (int panel = 0; panel < kPanels; ++panel) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave an array
    __builtin_prefetch(reinterpret_cast<const void*>(ahead.address + panel * second_bytes));
  }
  ahead.address += ahead.pace;
}

/// Where sum `index` of a pass with kRows rows belongs.
template <int kRows>
struct Place {
  int64_t panel, row, lane;

  constexpr explicit Place(int64_t index)
      : panel(index / kAcross / kRows), row(index / kAcross % kRows), lane(index % kAcross * kLanes) {}
};

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
