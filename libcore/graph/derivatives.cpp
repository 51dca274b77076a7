#include "graph/derivatives.h"

#include "base/error.h"
#include "graph/layers.h"

namespace dew {
namespace {

Tensor new_gradient(Builder& graph, const Tensor& tensor) {
  return graph.value_like("d_" + graph.info(tensor).name, tensor);
}

void backward(Builder& graph, const op::Copy& op, const Tensor& d_out) {
  graph.add_gradient(op.x, layers::cast(graph, d_out, op.x.dtype));
}

void backward(Builder& graph, const op::Axpby& op, const Tensor& d_out) {
  for (const auto& [term, factor] : {std::pair(op.x, op.alpha), std::pair(op.y, op.beta)}) {
    if (factor == 0 || !graph.needs_gradient(term)) continue;
    graph.add_gradient(term, layers::scale(graph, d_out, factor));
  }
}

/// A linear map: `b` is a parameter, or is made from some, and is stored [out, in].
void backward(Builder& graph, const op::Matmul& op, Tensor d_out) {
  if (op.transpose_a || !op.transpose_b || op.batch != 1 || op.beta != 1) {
    throw InternalError("matmul: only a linear map has a derivative");
  }
  if (op.activation != op::Activation::none) {
    const Tensor d_pre = new_gradient(graph, op.pre_activation);
    graph.emit(op::ActivateBackward{
        .x = op.pre_activation, .d_out = d_out, .d_x = d_pre, .activation = op.activation});
    d_out = d_pre;
  }
  differentiate_weights(graph, op, d_out);
  graph.add_gradient(op.addend, d_out);
  if (!graph.needs_gradient(op.a)) return;
  const Tensor d_a = new_gradient(graph, op.a);
  graph.emit(op::Matmul{.a = d_out, .b = op.b, .packed = op.packed, .out = d_a, .alpha = op.alpha});
  graph.add_gradient(op.a, d_a);
}

void backward(Builder& graph, const op::Gather& op, const Tensor& d_out) {
  graph.add_gradient(op.addend, d_out);
  if (!graph.needs_gradient(op.table)) return;
  if (graph.info(op.table).storage == Storage::pool)
    return graph.emit(op::ScatterAdd{.x = d_out, .ids = op.ids, .table = graph.gradient(op.table)});
  const Tensor sums = graph.value("d_" + graph.info(op.table).name, op.table, op.table.cols, DType::f32);
  graph.emit(op::Fill{.out = sums});
  graph.emit(op::ScatterAdd{.x = d_out, .ids = op.ids, .table = sums});
  graph.add_gradient(op.table, layers::cast(graph, sums, op.table.dtype));
}

void backward(Builder& graph, const op::Norm& op, const Tensor& d_out) {
  const Tensor normalised = op.residual ? op.sum : op.x;
  const Tensor d_x = new_gradient(graph, normalised);
  graph.emit(op::NormBackward{.x = normalised,
                              .gain = op.gain,
                              .stats = op.stats,
                              .d_out = d_out,
                              .d_sum = graph.gradient(op.sum),
                              .d_x = d_x,
                              .d_gain = graph.gradient(op.gain),
                              .d_shift = graph.gradient(op.shift),
                              .kind = op.kind});
  graph.add_gradient(op.x, d_x);
  graph.add_gradient(op.residual, d_x);
}

void backward(Builder& graph, const op::Activate& op, const Tensor& d_out) {
  const Tensor d_x = new_gradient(graph, op.x);
  graph.emit(op::ActivateBackward{
      .x = op.x, .d_out = d_out, .d_x = d_x, .activation = op.activation, .gated = op.gated});
  graph.add_gradient(op.x, d_x);
}

void backward(Builder& graph, const op::Dropout& op, const Tensor& d_out) {
  op::Dropout same_mask = op;
  same_mask.x = d_out;
  same_mask.out = new_gradient(graph, op.x);
  graph.emit(same_mask);
  graph.add_gradient(op.x, same_mask.out);
}

void backward(Builder& graph, const op::Modulate& op, const Tensor& d_out) {
  const op::ModulateBackward back{.x = op.x,
                                  .scale = op.scale,
                                  .d_out = d_out,
                                  .d_x = new_gradient(graph, op.x),
                                  .d_scale = new_gradient(graph, op.scale),
                                  .d_shift = op.shift ? new_gradient(graph, op.shift) : Tensor{},
                                  .length = op.length};
  graph.emit(back);
  graph.add_gradient(op.x, back.d_x);
  graph.add_gradient(op.scale, back.d_scale);
  graph.add_gradient(op.shift, back.d_shift);
}

void backward(Builder& graph, const op::Pool& op, const Tensor& d_out) {
  const Tensor d_x = new_gradient(graph, op.x);
  graph.emit(op::PoolBackward{.weights = op.weights, .d_out = d_out, .d_x = d_x, .length = op.length});
  graph.add_gradient(op.x, d_x);
}

void backward(Builder& graph, const op::Rope& op, const Tensor& d_out) {
  const Tensor d_qkv = new_gradient(graph, op.qkv);
  graph.emit(op::RopeBackward{.qkv = op.q_gain ? op.qkv : Tensor{},
                              .positions = op.positions,
                              .angles = op.angles,
                              .bounds = op.bounds,
                              .q_gain = op.q_gain,
                              .k_gain = op.k_gain,
                              .d_out = d_out,
                              .d_qkv = d_qkv,
                              .d_q_gain = graph.gradient(op.q_gain),
                              .d_k_gain = graph.gradient(op.k_gain),
                              .heads = op.heads,
                              .epsilon = op.epsilon,
                              .norms_projection = op.norms_projection,
                              .short_length = op.short_length});
  graph.add_gradient(op.qkv, d_qkv);
}

void backward(Builder& graph, const op::Attention& op, const Tensor& d_out) {
  const Tensor d_qkv = new_gradient(graph, op.qkv);
  graph.emit(op::AttentionBackward{.qkv = op.qkv,
                                   .bounds = op.bounds,
                                   .out = op.out,
                                   .log_sum = op.log_sum,
                                   .d_out = d_out,
                                   .d_qkv = d_qkv,
                                   .heads = op.heads,
                                   .length = op.length,
                                   .causal = op.causal,
                                   .window = op.window,
                                   .scoring = op.scoring});
  graph.add_gradient(op.qkv, d_qkv);
}

}  // namespace

void differentiate_weights(Builder& graph, const op::Matmul& linear, const Tensor& d_out) {
  if (const Tensor d_bias = graph.gradient(linear.bias)) graph.emit_bias_gradient(d_out, d_bias);
  if (!graph.needs_gradient(linear.b)) return;
  const Tensor kept = graph.gradient(linear.b);
  const Tensor d_weight =
      kept ? kept : graph.fixed_value("d_" + graph.info(linear.b).name, DType::f32, linear.b.shape());
  graph.emit(op::Matmul{.a = d_out,
                        .b = linear.a,
                        .addend = kept,
                        .out = d_weight,
                        .transpose_a = true,
                        .alpha = linear.alpha});
  if (!kept) graph.add_gradient(linear.b, d_weight);
}

void differentiate(Builder& graph, const Op& op) {
  std::visit(
      [&](const auto& typed) {
        if constexpr (requires { backward(graph, typed, typed.out); }) {
          if (const Tensor d_out = graph.gradient(typed.out)) backward(graph, typed, d_out);
        } else {
          throw InternalError("{} has no derivative", typed.kName);
        }
      },
      op);
}

}  // namespace dew
