#include "backend/ops/ops.h"
#include "base/error.h"

namespace dew {
namespace {

using namespace op;  // NOLINT(google-build-using-namespace): this file is one overload for each op

constexpr DType kF32 = DType::f32;
constexpr DType kI32 = DType::i32;

class Checker {
 public:
  explicit Checker(std::string_view op) : op_(op) {}

  void that(bool holds, std::string_view rule) const {
    if (!holds) throw InternalError("{}: {}", op_, rule);
  }

  void is(std::string_view role, const Tensor& tensor, DType dtype, Shape shape) const {
    if (tensor && tensor.dtype == dtype && tensor.shape() == shape) return;
    throw InternalError("{}: {} must be {} [{}, {}], not {} [{}, {}]", op_, role, name_of(dtype), shape.rows,
                        shape.cols, name_of(tensor.dtype), tensor.rows, tensor.cols);
  }

  void real(std::string_view role, const Tensor& tensor) const {
    if (tensor.dtype == kF32 || tensor.dtype == DType::bf16) return;
    throw InternalError("{}: {} must be f32 or bf16, not {}", op_, role, name_of(tensor.dtype));
  }

  void like(std::string_view role, const Tensor& tensor, const Tensor& model) const {
    is(role, tensor, model.dtype, model.shape());
  }

  /// An operand that is there exactly when `wanted`.
  void when(bool wanted, std::string_view role, const Tensor& tensor, DType dtype, Shape shape) const {
    if (wanted) return is(role, tensor, dtype, shape);
    if (tensor) throw InternalError("{}: {} must be absent", op_, role);
  }

  void maybe(std::string_view role, const Tensor& tensor, DType dtype, Shape shape) const {
    if (tensor) is(role, tensor, dtype, shape);
  }

  void packed(std::string_view role, const Tensor& tensor, const Heads& heads) const {
    that(heads.kv > 0 && heads.query % heads.kv == 0, "key heads must divide query heads");
    is(role, tensor, tensor.dtype, {tensor.rows, heads.packed_width()});
  }

  void panels(const Panels& panels, Shape shape) const {
    if (panels.values.dtype != DType::i8 && !panels.is_q4()) real("values", panels.values);
    const Panels wanted = Panels::of(shape, panels.values.dtype);
    like("values", panels.values, wanted.values);
    when(bool{wanted.scales}, "scales", panels.scales, DType::bf16, wanted.scales.shape());
  }

  void step(const Tensor& scalars, const Tensor& check) const {
    is("scalars", scalars, kF32, {1, StepScalars::kWidth});
    is("check", check, kF32, {1, GradientCheck::kWidth});
  }

 private:
  std::string_view op_;
};

void check(const Fill& op, const Checker& need) {
  need.real("out", op.out);
}

void check(const Copy& op, const Checker& need) {
  need.is("out", op.out, op.out.dtype, op.x.shape());
  if (op.x.dtype == op.out.dtype) return;
  need.real("x", op.x);
  need.real("out", op.out);
}

void check(const Axpby& op, const Checker& need) {
  need.like("y", op.y, op.x);
  need.like("out", op.out, op.x);
}

void check(const Reduce& op, const Checker& need) {
  need.is("x", op.x, kF32, op.x.shape());
  need.is("total", op.total, kF32, {1, 1});
}

void check(const Matmul& op, const Checker& need) {
  need.real("a", op.a);
  need.that(op.batch > 0 && op.a.rows % op.batch == 0, "the batch must divide a's rows");
  need.when(!op.packed, "b", op.b, op.a.dtype, {op.batch * op.b_shape().rows, op.b_shape().cols});
  if (op.packed) {
    need.panels(op.packed, op.b_shape());
    need.that(op.batch == 1 && !op.transpose_a && op.alpha == 1 && op.beta == 1,
              "packed weights take no batch, transpose_a, alpha or beta");
  }
  need.that(
      !op.symmetric || (op.m() == op.n() && !op.packed && !op.bias && op.activation == Activation::none),
      "a symmetric product is square and plain");
  need.is("out", op.out, op.out.dtype == kF32 ? kF32 : op.a.dtype, {op.batch * op.m(), op.n()});
  need.that(!op.bias || op.batch == 1, "a batch takes no bias");
  need.maybe("bias", op.bias, op.out.dtype, {1, op.n()});
  need.maybe("addend", op.addend, op.out.dtype, op.out.shape());
  need.maybe("pre_activation", op.pre_activation, op.out.dtype, op.out.shape());
  need.that(!op.pre_activation || op.activation != Activation::none, "pre_activation needs an activation");
}

void check(const SumRows& op, const Checker& need) {
  need.real("x", op.x);
  need.is("total", op.total, kF32, {1, op.x.cols});
}

void check(const Gather& op, const Checker& need) {
  need.real("out", op.out);
  need.is("ids", op.ids, kI32, {op.out.rows, 1});
  need.when(!op.packed, "table", op.table, op.table.dtype == kF32 ? kF32 : op.out.dtype,
            {op.table.rows, op.out.cols});
  if (op.packed) need.panels(op.packed, {op.packed.values.rows * Panels::kRows, op.out.cols});
  need.maybe("addend", op.addend, op.out.dtype, op.out.shape());
}

void check(const ScatterAdd& op, const Checker& need) {
  need.real("x", op.x);
  need.is("ids", op.ids, kI32, {op.x.rows, 1});
  need.is("table", op.table, kF32, {op.table.rows, op.x.cols});
}

void check(const Norm& op, const Checker& need) {
  need.maybe("residual", op.residual, op.x.dtype, op.x.shape());
  need.when(bool{op.residual}, "sum", op.sum, op.x.dtype, op.x.shape());
  need.is("gain", op.gain, kF32, {1, op.x.cols});
  need.maybe("shift", op.shift, kF32, {1, op.x.cols});
  need.like("out", op.out, op.x);
  need.is("stats", op.stats, kF32, {op.x.rows, 2});
}

void check(const NormBackward& op, const Checker& need) {
  need.is("gain", op.gain, kF32, {1, op.x.cols});
  need.is("stats", op.stats, kF32, {op.x.rows, 2});
  need.like("d_out", op.d_out, op.x);
  need.maybe("d_sum", op.d_sum, op.x.dtype, op.x.shape());
  need.like("d_x", op.d_x, op.x);
  need.maybe("d_gain", op.d_gain, kF32, op.gain.shape());
  need.maybe("d_shift", op.d_shift, kF32, op.gain.shape());
  need.maybe("d_bias", op.d_bias, kF32, op.gain.shape());
}

void check(const Activate& op, const Checker& need) {
  need.is("x", op.x, op.out.dtype, {op.out.rows, op.out.cols * (op.gated ? 2 : 1)});
}

void check(const ActivateBackward& op, const Checker& need) {
  check(Activate{.x = op.x, .out = op.d_out, .gated = op.gated}, need);
  need.like("d_x", op.d_x, op.x);
  need.maybe("d_bias", op.d_bias, kF32, {1, op.x.cols});
  need.that(!op.d_bias || !op.gated, "a gated one takes no d_bias");
}

void check(const Dropout& op, const Checker& need) {
  need.that(op.rate >= 0 && op.rate < 1, "the rate must be in [0, 1)");
  need.is("noise", op.noise, DType::u64, {1, 2});
  need.maybe("places", op.places, kI32, {op.x.rows, 1});
  need.like("out", op.out, op.x);
}

template <class RopeOp>
void check_rope(const RopeOp& op, const Tensor& rows, const Checker& need) {
  need.packed("qkv", rows, op.heads);
  need.that(op.angles.cols <= op.heads.dim, "the angles must fit in a head");
  need.that(op.angles.cols % 2 == 0, "a rotated head needs an even size");
  need.maybe("angles", op.angles, kF32, op.angles.shape());
  need.when(bool{op.angles}, "positions", op.positions, kI32, {rows.rows, 1});
  need.when(op.short_length > 0, "bounds", op.bounds, kI32, {rows.rows, 2});
  need.maybe("q_gain", op.q_gain, kF32, {1, op.heads.dim * (op.norms_projection ? op.heads.query : 1)});
  need.when(bool{op.q_gain}, "k_gain", op.k_gain, kF32,
            {1, op.heads.dim * (op.norms_projection ? op.heads.kv : 1)});
  need.that(!op.norms_projection || op.q_gain, "a norm of the projection needs gains");
  need.that(!op.q_gain || !op.angles || (!op.norms_projection && op.angles.cols == op.heads.dim),
            "a norm and a rotation go together only if each covers a head");
}

void check(const Rope& op, const Checker& need) {
  check_rope(op, op.qkv, need);
  need.like("out", op.out, op.qkv);
}

void check(const RopeBackward& op, const Checker& need) {
  check_rope(op, op.d_out, need);
  need.when(bool{op.q_gain}, "qkv", op.qkv, op.d_out.dtype, op.d_out.shape());
  need.like("d_qkv", op.d_qkv, op.d_out);
  need.maybe("d_q_gain", op.d_q_gain, kF32, op.q_gain.shape());
  need.when(bool{op.d_q_gain}, "d_k_gain", op.d_k_gain, kF32, op.k_gain.shape());
}

template <class AttentionOp>
void check_attention(const AttentionOp& op, const Checker& need) {
  need.packed("qkv", op.qkv, op.heads);
  need.that(op.length > 0 && op.qkv.rows % op.length == 0, "the length must divide the rows");
  need.that(op.window >= 0, "the window must not be negative");
  need.maybe("bounds", op.bounds, kI32, {op.qkv.rows, 2});
  need.is("out", op.out, op.qkv.dtype, {op.qkv.rows, op.heads.query_width()});
  need.is("log_sum", op.log_sum, kF32, {op.qkv.rows, op.heads.query});
}

void check(const Attention& op, const Checker& need) {
  check_attention(op, need);
}

void check(const AttentionBackward& op, const Checker& need) {
  check_attention(op, need);
  need.like("d_out", op.d_out, op.out);
  need.like("d_qkv", op.d_qkv, op.qkv);
}

void check(const DecodeAttention& op, const Checker& need) {
  need.packed("qkv", op.qkv, op.heads);
  need.that(op.window >= 0, "the window must not be negative");
  need.that(op.ring == 0 || (op.window > 0 && op.ring >= op.window && op.ring % op.kRingMultiple == 0),
            "a ring must hold a window, in whole blocks");
  need.is("starts", op.starts, kI32, {op.qkv.rows, 1});
  need.is("positions", op.positions, kI32, {op.qkv.rows, 1});
  need.is("keys", op.keys, op.keys.dtype == DType::bf16 ? DType::bf16 : op.qkv.dtype,
          {op.heads.kv * op.slots(), op.heads.dim});
  need.like("values", op.values, op.keys);
  need.is("out", op.out, op.qkv.dtype, {op.qkv.rows, op.heads.query_width()});
}

void check(const CrossEntropy& op, const Checker& need) {
  need.real("logits", op.logits);
  const Shape column{op.logits.rows, 1};
  need.that(op.classes > 0 && op.classes <= op.logits.cols, "the classes must fit in a row of logits");
  need.is("targets", op.targets, kI32, column);
  need.is("weights", op.weights, kF32, column);
  need.maybe("scale", op.scale, kF32, {1, 1});
  need.is("losses", op.losses, kF32, column);
  need.maybe("hits", op.hits, kF32, column);
}

void check(const KlDivergence& op, const Checker& need) {
  need.real("logits", op.logits);
  const Shape column{op.logits.rows, 1};
  need.that(op.temperature > 0, "the temperature must be positive");
  need.is("teacher", op.teacher, op.logits.dtype, {column.rows, op.teacher.cols});
  need.that(op.classes > 0 && op.classes <= op.logits.cols && op.classes <= op.teacher.cols,
            "the classes must fit in a row of logits");
  need.is("weights", op.weights, kF32, column);
  need.maybe("scale", op.scale, kF32, {1, 1});
  need.is("losses", op.losses, kF32, column);
}

void check(const Regression& op, const Checker& need) {
  need.real("estimates", op.estimates);
  const Shape column{op.estimates.rows, 1};
  need.is("targets", op.targets, kF32, {column.rows, op.targets.cols});
  need.that(op.targets.cols <= op.estimates.cols, "the targets must fit in a row of estimates");
  need.is("weights", op.weights, kF32, column);
  need.maybe("scale", op.scale, kF32, {1, 1});
  need.is("losses", op.losses, kF32, column);
  need.maybe("distances", op.distances, kF32, column);
}

void check(const SampledSoftmax& op, const Checker& need) {
  need.real("logits", op.logits);
  const Shape column{op.logits.rows, 1};
  need.is("hidden", op.hidden, op.logits.dtype, {column.rows, op.hidden.cols});
  need.like("target_rows", op.target_rows, op.hidden);
  need.is("targets", op.targets, kI32, column);
  need.is("negatives", op.negatives, kI32, {op.logits.cols, 1});
  need.is("corrections", op.corrections, kF32, {op.logits.cols, 1});
  need.is("weights", op.weights, kF32, column);
  need.is("scale", op.scale, kF32, {1, 1});
  need.is("losses", op.losses, kF32, column);
  need.is("d_target", op.d_target, kF32, column);
}

void check(const LogisticMixture& op, const Checker& need) {
  need.real("parameters", op.parameters);
  const Shape column{op.parameters.rows, 1};
  need.that(op.components > 0 && op.components <= LogisticMixture::kMaxComponents &&
                3 * op.components <= op.parameters.cols,
            "the components must fit in a row of parameters");
  need.is("targets", op.targets, kF32, column);
  need.is("weights", op.weights, kF32, column);
  need.maybe("scale", op.scale, kF32, {1, 1});
  need.is("losses", op.losses, kF32, column);
}

void check(const Modulate& op, const Checker& need) {
  need.real("x", op.x);
  need.is("x", op.x, op.scale.dtype, {op.scale.rows * op.length, op.scale.cols});
  need.maybe("shift", op.shift, op.scale.dtype, op.scale.shape());
  need.like("out", op.out, op.x);
}

void check(const ModulateBackward& op, const Checker& need) {
  check(Modulate{.x = op.x, .scale = op.scale, .shift = op.d_shift, .out = op.d_out, .length = op.length},
        need);
  need.like("d_x", op.d_x, op.x);
  need.like("d_scale", op.d_scale, op.scale);
}

void check(const Pool& op, const Checker& need) {
  need.real("x", op.x);
  need.is("x", op.x, op.out.dtype, {op.out.rows * op.length, op.out.cols});
  need.is("weights", op.weights, kF32, {op.x.rows, 1});
}

void check(const PoolBackward& op, const Checker& need) {
  check(Pool{.x = op.d_x, .weights = op.weights, .out = op.d_out, .length = op.length}, need);
}

void check(const Clip& op, const Checker& need) {
  need.is("squares", op.squares, kF32, {1, 1});
  need.is("loss", op.loss, kF32, {1, 1});
  need.is("check", op.check, kF32, {1, GradientCheck::kWidth});
}

void check(const AdamW& op, const Checker& need) {
  need.is("weights", op.weights, kF32, op.weights.shape());
  need.like("gradients", op.gradients, op.weights);
  need.like("first_moment", op.first_moment, op.weights);
  need.like("second_moment", op.second_moment, op.weights);
  need.maybe("rounded", op.rounded, DType::bf16, op.weights.shape());
  need.step(op.scalars, op.check);
}

void check(const SparseAdamW& op, const Checker& need) {
  check(op.adamw, need);
  need.maybe("rows", op.rows, kI32, {op.rows.rows, 1});
  need.when(bool{op.rows}, "mask", op.mask, kF32, {op.rows.rows, 1});
}

void check(const MuonMomentum& op, const Checker& need) {
  need.real("direction", op.direction);
  need.is("gradients", op.gradients, kF32, op.direction.shape());
  need.like("momentum", op.momentum, op.gradients);
  need.is("check", op.check, kF32, {1, GradientCheck::kWidth});
}

void check(const Normalize& op, const Checker& need) {
  need.that(op.batch > 0 && op.x.rows % op.batch == 0, "the batch must divide the rows");
  need.like("out", op.out, op.x);
}

void check(const MuonApply& op, const Checker& need) {
  need.real("direction", op.direction);
  need.is("weights", op.weights, kF32, op.direction.shape());
  need.maybe("rounded", op.rounded, DType::bf16, op.weights.shape());
  need.step(op.scalars, op.check);
}

}  // namespace

void check_shapes(const Op& op) {
  std::visit([](const auto& typed) { check(typed, Checker(typed.kName)); }, op);
}

}  // namespace dew
