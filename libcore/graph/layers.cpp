#include "graph/layers.h"

#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"

namespace dew::layers {

Linear::Linear(const ParameterScope& scope, const Options& options)
    : name_(scope.name()),
      weight_(scope.declare({.name = "weight",
                             .shape = {options.outputs, options.inputs},
                             .role = options.role,
                             .initial_deviation = options.deviation,
                             .per_class = options.per_class,
                             .parts = options.parts,
                             .head_rows = options.head_rows})) {
  if (!options.bias) return;
  bias_ = scope.declare({.name = "bias",
                         .shape = {1, options.outputs},
                         .role = Role::vector,
                         .initial_deviation = options.bias_deviation,
                         .per_class = options.per_class,
                         .parts = options.parts});
}

Tensor Linear::operator()(Builder& graph, const Tensor& x, op::Activation activation,
                          const Tensor& addend) const {
  const WeightMatrix weight = graph.matrix(weight_);
  op::Matmul product{.a = x,
                     .bias = graph.parameter(bias_),
                     .addend = addend,
                     .out = graph.value(name_, x, weight.outputs, x.dtype),
                     .activation = activation};
  if (activation != op::Activation::none && graph.options().training)
    product.pre_activation = graph.value_like(name_ + ".pre_activation", product.out);
  graph.forward(linear_map(weight, product));
  return product.out;
}

Head Linear::head(Builder& graph) const {
  return {.weight = graph.matrix(weight_), .bias = graph.parameter(bias_), .classes = weight_.shape.rows};
}

Embedding::Embedding(const ParameterScope& scope, const Options& options)
    : name_(scope.name()),
      weight_(scope.declare({.name = "weight",
                             .shape = options.shape,
                             .role = options.role,
                             .initial_mean = options.mean,
                             .initial_deviation = options.deviation,
                             .per_class = options.per_class})) {}

Tensor Embedding::operator()(Builder& graph, const Tensor& ids, const Tensor& addend) const {
  const WeightMatrix table = graph.matrix(weight_);
  const Tensor out = graph.value(name_, ids, weight_.shape.cols, graph.options().compute);
  graph.forward(
      op::Gather{.table = table.dense, .packed = table.packed, .ids = ids, .addend = addend, .out = out});
  return out;
}

Norm::Norm(const ParameterScope& scope, int64_t width, NormSettings settings)
    : name_(scope.name()),
      settings_(settings),
      gain_(scope.declare({.name = "weight", .shape = {1, width}, .role = Role::vector, .initial_mean = 1})) {
  if (settings.kind == op::NormKind::layer)
    shift_ = scope.declare({.name = "bias", .shape = {1, width}, .role = Role::vector});
}

Tensor Norm::operator()(Builder& graph, Stream& stream) const {
  const op::Norm norm{.x = stream.sum,
                      .residual = stream.branch,
                      .gain = graph.parameter(gain_, /*master=*/true),
                      .shift = graph.parameter(shift_, /*master=*/true),
                      .sum = stream.branch ? graph.value_like(name_ + ".sum", stream.sum) : Tensor{},
                      .out = graph.value_like(name_, stream.sum),
                      .stats = graph.value(name_ + ".stats", stream.sum, 2, DType::f32),
                      .kind = settings_.kind,
                      .epsilon = settings_.epsilon};
  graph.forward(norm);
  if (stream.branch) stream = {.sum = norm.sum};
  return norm.out;
}

Modulation::Modulation(const ParameterScope& scope, int64_t width, bool shifts)
    : name_(scope.name()), scale_(scope / "scale", {.inputs = width, .outputs = width, .role = Role::head}) {
  if (shifts) shift_ = Linear(scope / "shift", {.inputs = width, .outputs = width, .role = Role::head});
}

Tensor Modulation::operator()(Builder& graph, const Tensor& x, const Tensor& condition) const {
  const op::Modulate modulation{.x = x,
                                .scale = scale_(graph, condition),
                                .shift = shift_ ? (*shift_)(graph, condition) : Tensor{},
                                .out = graph.value_like(name_ + ".modulated", x),
                                .length = x.rows / condition.rows};
  graph.forward(modulation);
  return modulation.out;
}

op::Matmul linear_map(const WeightMatrix& weight, op::Matmul product) {
  product.b = weight.dense;
  product.packed = weight.packed;
  product.transpose_b = true;
  product.rounds_a = weight.rounds_inputs;
  return product;
}

Tensor cast(Builder& graph, const Tensor& x, DType dtype) {
  if (x.dtype == dtype) return x;
  const Tensor out = graph.value(graph.info(x).name + ".cast", x, x.cols, dtype);
  graph.forward(op::Copy{.x = x, .out = out});
  return out;
}

Tensor add(Builder& graph, const std::string& name, const Tensor& x, const Tensor& y, float factor) {
  const Tensor out = graph.value_like(name, x);
  graph.forward(op::Axpby{.x = x, .y = y, .out = out, .beta = factor});
  return out;
}

Tensor scale(Builder& graph, const Tensor& x, float factor) {
  if (factor == 1) return x;
  const Tensor out = graph.value_like(graph.info(x).name + ".scaled", x);
  graph.forward(op::Axpby{.x = x, .y = x, .out = out, .alpha = factor, .beta = 0});
  return out;
}

Tensor reshape(Builder& graph, const Tensor& x, int64_t cols) {
  const Tensor out = graph.reshaped(x, cols);
  if (graph.needs_gradient(x))
    graph.set_backward(
        out, [&graph, x](const Tensor& d_out) { graph.add_gradient(x, graph.reshaped(d_out, x.cols)); });
  return out;
}

Tensor gate(Builder& graph, const std::string& name, const Tensor& x, op::Activation activation) {
  const Tensor out = graph.value(name, x, x.cols / 2, x.dtype);
  graph.forward(op::Activate{.x = x, .out = out, .activation = activation, .gated = true});
  return out;
}

Tensor activate(Builder& graph, const std::string& name, const Tensor& x, op::Activation activation) {
  const Tensor out = graph.value_like(name, x);
  graph.forward(op::Activate{.x = x, .out = out, .activation = activation});
  return out;
}

Tensor take_rows(Builder& graph, const std::string& name, const Tensor& x, const Tensor& rows) {
  const Tensor out = graph.value(name, rows, x.cols, x.dtype);
  graph.forward(op::Gather{.table = x, .ids = rows, .out = out});
  return out;
}

Tensor pool(Builder& graph, const std::string& name, const Tensor& x, const Tensor& weights, int64_t length) {
  const Tensor out = graph.batch_value(name, x.dtype, {graph.info(x).example_rows / length, x.cols});
  graph.forward(op::Pool{.x = x, .weights = weights, .out = out, .length = length});
  return out;
}

Tensor segment_sum(Builder& graph, const std::string& name, const Tensor& x, const Tensor& segments,
                   int64_t count) {
  const Tensor sums = graph.batch_value(name, DType::f32, {count, x.cols});
  graph.emit(op::Fill{.out = sums});
  graph.emit(op::ScatterAdd{.x = x, .ids = segments, .table = sums});
  if (!graph.needs_gradient(x)) return sums;
  graph.set_backward(sums, [&graph, x, segments](const Tensor& d_sums) {
    const Tensor d_x = graph.value_like("d_" + graph.info(x).name, x);
    graph.emit(op::Gather{.table = d_sums, .ids = segments, .out = d_x});
    graph.add_gradient(x, d_x);
  });
  return sums;
}

Tensor mean_pool(Builder& graph, const std::string& name, const Tensor& x, int64_t length) {
  const Tensor weights = graph.value(name + ".weights", x, 1, DType::f32);
  graph.emit(op::Fill{.out = weights, .value = 1 / static_cast<float>(length)});
  return pool(graph, name, x, weights, length);
}

Tensor standardize(Builder& graph, const std::string& name, const Tensor& x) {
  const op::Norm norm{.x = x,
                      .gain = graph.constant(name + ".ones", {1, x.cols}, std::vector<float>(x.cols, 1)),
                      .out = graph.value_like(name, x),
                      .stats = graph.value(name + ".stats", x, 2, DType::f32),
                      .kind = op::NormKind::layer};
  graph.emit(norm);
  return norm.out;
}

Tensor unit_length(Builder& graph, const std::string& name, const Tensor& x) {
  const std::vector<float> gain(x.cols, 1 / std::sqrt(static_cast<float>(x.cols)));
  const op::Norm norm{.x = x,
                      .gain = graph.constant(name + ".gain", {1, x.cols}, gain),
                      .out = graph.value_like(name, x),
                      .stats = graph.value(name + ".stats", x, 2, DType::f32),
                      .epsilon = 1e-20F};
  graph.forward(norm);
  return norm.out;
}

Tensor dropout(Builder& graph, const Tensor& x, float rate, const Tensor& places) {
  if (rate == 0 || !graph.options().training) return x;
  const Tensor out = graph.value_like(graph.info(x).name + ".dropout", x);
  graph.forward(op::Dropout{.x = x,
                            .noise = graph.noise(),
                            .places = places,
                            .out = out,
                            .rate = rate,
                            .site = graph.next_site(),
                            .example_rows = graph.info(x).example_rows});
  return out;
}

Tensor rope(Builder& graph, const std::string& name, op::Rope rope) {
  if (!rope.angles && !rope.q_gain) return rope.qkv;
  if (rope.angles && rope.q_gain && (rope.norms_projection || rope.angles.cols < rope.heads.dim)) {
    op::Rope norm = rope;
    norm.angles = {};
    rope.qkv = layers::rope(graph, name + ".qk_norm", norm);
    rope.q_gain = rope.k_gain = {};
  }
  if (!rope.q_gain) rope.norms_projection = false;
  if (!rope.angles) {
    rope.positions = {};
    rope.short_length = 0;
  }
  if (rope.short_length == 0) rope.bounds = {};
  rope.out = graph.value_like(name + ".rope", rope.qkv);
  graph.forward(rope);
  return rope.out;
}

Tensor attention(Builder& graph, const std::string& name, op::Attention attention) {
  attention.out = graph.value(name, attention.qkv, attention.heads.query_width(), attention.qkv.dtype);
  attention.log_sum = graph.value(name + ".log_sum", attention.qkv, attention.heads.query, DType::f32);
  graph.forward(attention);
  return attention.out;
}

Tensor cached_attention(Builder& graph, const std::string& name, op::DecodeAttention attention,
                        int64_t slots) {
  const Shape shape{attention.heads.kv * slots, attention.heads.dim};
  const DType dtype = graph.options().cache_type();
  const int64_t half = round_up(shape.size(), 128);
  attention.keys = graph.pooled(name + ".keys", {name + ".cache", 2 * half, 0, shape, dtype});
  attention.values = graph.pooled(name + ".values", {name + ".cache", 2 * half, half, shape, dtype});
  attention.out = graph.value(name, attention.qkv, attention.heads.query_width(), attention.qkv.dtype);
  graph.forward(attention);
  return attention.out;
}

}  // namespace dew::layers
