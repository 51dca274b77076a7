#include "graph/logits.h"

#include "graph/derivatives.h"

namespace dew::layers {
namespace {

void scale_in_place(Builder& graph, const Tensor& x, float factor) {
  if (factor != 1) graph.emit(op::Axpby{.x = x, .y = x, .out = x, .alpha = factor, .beta = 0});
}

/// What the trained rows add to the logits of a packed weight, or nothing.
Tensor trained_logits(Builder& graph, const Tensor& hidden, const Head& head, const Tensor& like) {
  if (!head.trained.rows || !head.weight.packed) return {};
  const std::string name = graph.info(like).name + ".trained";
  const Tensor own = graph.value(name, hidden, head.trained.rows.rows, hidden.dtype);
  graph.emit(op::Matmul{.a = hidden, .b = head.trained.rows, .out = own, .transpose_b = true});
  graph.emit(op::Matmul{.a = own, .b = head.trained.selector, .out = like, .transpose_b = true});
  return like;
}

}  // namespace

Logits::Logits(Builder& graph, const std::string& name, const Tensor& hidden, const Head& head, DType dtype)
    : graph_(graph), head_(head), values_(graph.value(name, hidden, head.weight.outputs, dtype)) {
  linear_ = linear_map(head.weight, {.a = hidden,
                                     .bias = head.bias ? cast(graph, head.bias, dtype) : Tensor{},
                                     .addend = trained_logits(graph, hidden, head, values_),
                                     .out = values_});
  graph.emit(linear_);
  scale_in_place(graph, values_, head.cap > 0 ? head.scale / head.cap : head.scale);
  if (head.cap == 0) return;
  values_ = graph.value_like(name + ".capped", values_);
  graph.emit(op::Activate{.x = linear_.out, .out = values_, .activation = op::Activation::tanh});
  scale_in_place(graph, values_, head.cap);
}

void Logits::backward(const Tensor& d_hidden) const {
  Tensor d_linear = values_;
  if (head_.cap > 0) {
    d_linear = graph_.value_like("d_" + graph_.info(linear_.out).name, values_);
    graph_.emit(op::ActivateBackward{
        .x = linear_.out, .d_out = values_, .d_x = d_linear, .activation = op::Activation::tanh});
  }
  scale_in_place(graph_, d_linear, head_.scale);
  if (d_hidden)
    graph_.emit(op::Matmul{.a = d_linear, .b = linear_.b, .packed = linear_.packed, .out = d_hidden});
  differentiate_weights(graph_, linear_, d_linear);

  const auto& [rows, selector] = head_.trained;
  if (!rows) return;
  const Tensor d_own = graph_.value("d_trained_logits", d_linear, rows.rows, d_linear.dtype);
  graph_.emit(op::Matmul{.a = d_linear, .b = selector, .out = d_own});
  differentiate_weights(graph_, {.a = linear_.a, .b = rows}, d_own);
  if (d_hidden && linear_.packed)
    graph_.emit(op::Matmul{.a = d_own, .b = rows, .addend = d_hidden, .out = d_hidden});
}

}  // namespace dew::layers
