// The ways in which a Matmul runs, and what they share.

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {

/// An f32 A against the transpose of packed weights, in f32 or on 16-bit integers. See linear.cpp.
void run_linear(const op::Matmul& op, const Context& context);
int64_t linear_workspace_bytes(const op::Matmul& op);

/// A bf16 A, or an f32 one that may be rounded. See unit_matmul.cpp.
bool suits_units(const op::Matmul& op, const Units& units);
void run_on_units(const op::Matmul& op, const Context& context);
int64_t unit_workspace_bytes(const op::Matmul& op);
int64_t unit_scratch_floats();

/// One task for each thread, since every tile packs operands anew; a few more, to even out long products.
int64_t wanted_tasks(const op::Matmul& op);

/// Writes `count` columns of a panel of packed weights, from `first` on, as f32 [count, kPanelRows].
void unpack(const op::Panels& weights, int64_t panel, int64_t first, int64_t count, float* out);

/// The same by rows: `shape` has up to a panel's rows, and any number of columns.
void unpack_rows(const op::Panels& weights, int64_t panel, int64_t first, Shape shape, Rows<float> out);

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
