// The ways in which a Matmul runs, and what they share.

#include <span>

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {

/// An f32 A against the transpose of packed weights, in f32 or on integers. See linear.cpp.
void run_linear(const op::Matmul& op, const Context& context);
int64_t linear_workspace_bytes(const op::Matmul& op);

/// A bf16 A, or an f32 one that may be rounded. See unit_matmul.cpp.
bool suits_units(const op::Matmul& op, const Units& units);
void run_on_units(const op::Matmul& op, const Context& context);
int64_t unit_workspace_bytes(const op::Matmul& op);
int64_t unit_scratch_floats();

/// One task for each thread, since every tile packs operands anew; a few more, to even out long products.
int64_t wanted_tasks(const op::Matmul& op);

struct ByteGroup {
  float scale = 0;  // NaN if an element is not finite
  int32_t sum = 0;  // of the levels
};

/// Rounds `count` elements to levels from -127 to 127, and fills the rest of `levels` with zeros.
HWY_INLINE ByteGroup quantise_bytes(const float* x, int64_t count, std::span<int8_t> levels) {
  std::ranges::fill(levels.subspan(count), 0);
  const float scale = largest_magnitude(x, count) / 127;
  if (std::isnan(scale)) return {scale, 0};
  const Vec inverse = splat(1 / scale);
  const hn::Rebind<int8_t, Floats> bytes;
  auto sum = hn::Zero(Ints());
  each_vector(count, [&](auto at) {
    const auto level = hn::NearestInt(at.load(x) * inverse);
    hn::StoreU(hn::DemoteTo(bytes, level), bytes, levels.data() + at.offset);
    sum += level;
  });
  return {scale, hn::GetLane(hn::SumOfLanes(Ints(), sum))};
}

/// Writes `count` columns of a panel of packed weights, from `first` on, as f32 [count, kPanelRows].
void unpack(const op::Panels& weights, int64_t panel, int64_t first, int64_t count, float* out);

/// The same by rows: `shape` has up to a panel's rows, and any number of columns.
void unpack_rows(const op::Panels& weights, int64_t panel, int64_t first, Shape shape, Rows<float> out);

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
