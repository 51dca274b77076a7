// The innermost product of linear.cpp: a few rows against a panel of packed weights, or two. Each element is
// summed in the same order, however many rows and panels there are.

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {

/// The most rows of x whose sums with one panel stay in registers.
constexpr int kPassRows = HWY_TARGET == HWY_AVX3 ? 8 : HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64 ? 6 : 2;

/// A prefetch cursor ahead of the weights being read. Where several passes read the same weights, it goes
/// that much more slowly, so that memory is busy during all of them.
struct Lookahead {
  uintptr_t address = 0;  // which need not exist
  uintptr_t pace = 0;     // in bytes, for each cache line read
};

/// One pass over `depth` columns of a panel.
struct Pass {
  /// f32. Against i8 weights, whole groups of i16, with the middle two of every four swapped.
  const void* x = nullptr;
  int64_t x_stride = 0;  // in elements
  const void* values = nullptr;
  const Bf16* scales = nullptr;
  int64_t depth = 0;
  // How many elements further on a second panel is, if there is one.
  int64_t second_values = 0;
  int64_t second_scales = 0;
};

/// Writes [panels, rows, kPanelRows] sums.
using PassKernel = void (*)(const Pass& pass, Lookahead& lookahead, float* sums);

/// With `two_panels`, `rows` may be at most half of kPassRows.
PassKernel pass_kernel(DType weights, int64_t rows, bool two_panels);

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
