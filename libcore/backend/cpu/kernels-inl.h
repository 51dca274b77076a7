// The kernels of one instruction set.

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {

void run(const op::Fill& op, const Context& context);
void run(const op::Copy& op, const Context& context);
void run(const op::Axpby& op, const Context& context);
void run(const op::Reduce& op, const Context& context);
void run(const op::Matmul& op, const Context& context);
void run(const op::SumRows& op, const Context& context);
void run(const op::Gather& op, const Context& context);
void run(const op::ScatterAdd& op, const Context& context);
void run(const op::Norm& op, const Context& context);
void run(const op::NormBackward& op, const Context& context);
void run(const op::Activate& op, const Context& context);
void run(const op::ActivateBackward& op, const Context& context);
void run(const op::Dropout& op, const Context& context);
void run(const op::Rope& op, const Context& context);
void run(const op::RopeBackward& op, const Context& context);
void run(const op::Attention& op, const Context& context);
void run(const op::AttentionBackward& op, const Context& context);
void run(const op::DecodeAttention& op, const Context& context);
void run(const op::CrossEntropy& op, const Context& context);
void run(const op::KlDivergence& op, const Context& context);
void run(const op::Regression& op, const Context& context);
void run(const op::SampledSoftmax& op, const Context& context);
void run(const op::LogisticMixture& op, const Context& context);
void run(const op::Modulate& op, const Context& context);
void run(const op::ModulateBackward& op, const Context& context);
void run(const op::Pool& op, const Context& context);
void run(const op::PoolBackward& op, const Context& context);
void run(const op::Clip& op, const Context& context);
void run(const op::AdamW& op, const Context& context);
void run(const op::SparseAdamW& op, const Context& context);
void run(const op::MuonMomentum& op, const Context& context);
void run(const op::Normalize& op, const Context& context);
void run(const op::MuonApply& op, const Context& context);

// The ops that use Context::workspace.
int64_t workspace_bytes(const op::Matmul& op);
int64_t workspace_bytes(const op::SumRows& op);
int64_t workspace_bytes(const op::NormBackward& op);
int64_t workspace_bytes(const op::ActivateBackward& op);
int64_t workspace_bytes(const op::RopeBackward& op);

// The ops that use Context::thread_scratch().
int64_t scratch_floats(const op::Matmul& op);
int64_t scratch_floats(const op::Attention& op);
int64_t scratch_floats(const op::AttentionBackward& op);
int64_t scratch_floats(const op::DecodeAttention& op);
int64_t scratch_floats(const op::Rope& op);
int64_t scratch_floats(const op::RopeBackward& op);
int64_t scratch_floats(const op::CrossEntropy& op);
int64_t scratch_floats(const op::KlDivergence& op);
int64_t scratch_floats(const op::SampledSoftmax& op);
int64_t scratch_floats(const op::ModulateBackward& op);
int64_t scratch_floats(const op::Pool& op);

/// out = activation(x) on the calling thread. `out` may be `x`.
void activate(op::Activation activation, Rows<const float> x, Rows<float> out, Shape shape);

/// A row as f32, for kernels that pass over it several times: the row itself, or a copy in `spare` of a row
/// of bf16. That is written back only by store().
class F32Row {
 public:
  F32Row(const Tensor& tensor, int64_t row, float* spare)
      : stored_(tensor.dtype == DType::bf16 ? rows_of<Bf16>(tensor)[row] : nullptr),
        data_(stored_ != nullptr ? spare : rows_of(tensor)[row]),
        width_(tensor.cols) {}

  /// The scratch memory for `count` rows like a tensor's.
  static int64_t spare_floats(const Tensor& tensor, int count) {
    return tensor.dtype == DType::bf16 ? count * tensor.cols : 0;
  }

  float* data() const { return data_; }
  float* load() const;
  void store() const;

 private:
  Bf16* stored_;
  float* data_;
  int64_t width_;
};

/// Sums over the rows of `shape` into two parameters' gradients of up to `width` elements; either may be
/// absent.
struct GradientSums {
  Shape shape;
  int64_t width = 0;
  std::array<Tensor, 2> totals;

  static int64_t workspace_bytes(int64_t width);

  /// `add(begin, end, sums)` adds what its rows give to sums[0] and sums[1], which start as zeros.
  void run(const Context& context, FunctionRef<void(int64_t, int64_t, Rows<float>)> add) const;
};

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
