#include "model/lora/lora_layers.h"

#include <numeric>
#include <span>
#include <vector>

namespace dew {
namespace {

/// One-hot columns, [rows, picked.size()]. Ops have no strides, so columns are gathered or scattered by a
/// matmul with this.
Tensor selector(Builder& graph, const std::string& name, int64_t rows, std::span<const int64_t> picked) {
  const Shape shape{rows, std::ssize(picked)};
  std::vector<float> values(shape.size());
  for (int64_t column = 0; column < shape.cols; ++column) values[picked[column] * shape.cols + column] = 1;
  return graph.constant(name + ".selector", shape, values);
}

Tensor in_compute_type(Builder& graph, const Tensor& constant) {
  if (constant.dtype == graph.options().compute) return constant;
  const Tensor rounded =
      graph.fixed_value(graph.info(constant).name, graph.options().compute, constant.shape());
  graph.emit(op::Copy{.x = constant, .out = rounded});
  return rounded;
}

/// The parts' A, stacked: [parts * rank, inputs].
Tensor joined_a(Builder& graph, const std::string& name, const std::vector<LoraPart>& parts, int64_t rank) {
  const Tensor whole = graph.fixed_value(name + ".lora_a", graph.options().compute,
                                         {std::ssize(parts) * rank, parts.front().a.shape.cols});
  for (int64_t index = 0; index < std::ssize(parts); ++index)
    graph.emit(op::Copy{.x = graph.parameter(parts[index].a), .out = graph.slice(whole, index * rank, rank)});
  graph.divert_gradient(whole, [&graph, parts, rank](const Tensor& d_whole) {
    for (int64_t index = 0; index < std::ssize(parts); ++index) {
      const Tensor d_a = graph.gradient(graph.parameter(parts[index].a));
      graph.emit(op::Axpby{.x = d_a, .y = graph.slice(d_whole, index * rank, rank), .out = d_a});
    }
  });
  return whole;
}

/// The parts' B as a block matrix, with zeros elsewhere: [outputs, parts * rank].
Tensor joined_b(Builder& graph, const std::string& name, const std::vector<LoraPart>& parts, Shape shape) {
  const int64_t ranks = shape.cols;
  const int64_t rank = ranks / std::ssize(parts);
  std::vector<int64_t> all(ranks);
  std::iota(all.begin(), all.end(), 0);
  const Tensor identity = selector(graph, name, ranks, all);
  const Tensor rounded = in_compute_type(graph, identity);
  const Tensor whole = graph.fixed_value(name + ".lora_b", graph.options().compute, shape);
  graph.emit(op::Fill{.out = whole});
  for (int64_t index = 0; index < std::ssize(parts); ++index) {
    const LoraPart& part = parts[index];
    graph.emit(op::Matmul{.a = graph.parameter(part.b),
                          .b = graph.slice(rounded, index * rank, rank),
                          .out = graph.slice(whole, part.first_row, part.rows())});
  }
  graph.divert_gradient(whole, [&graph, parts, rank, identity](const Tensor& d_whole) {
    for (int64_t index = 0; index < std::ssize(parts); ++index) {
      const LoraPart& part = parts[index];
      const Tensor d_b = graph.gradient(graph.parameter(part.b));
      graph.emit(op::Matmul{.a = graph.slice(d_whole, part.first_row, part.rows()),
                            .b = graph.slice(identity, index * rank, rank),
                            .addend = d_b,
                            .out = d_b,
                            .transpose_b = true});
    }
  });
  return whole;
}

}  // namespace

LoraLinear::LoraLinear(const ParameterScope& scope, const layers::Linear::Options& options,
                       const std::optional<LoraConfig>& lora)
    : name_(scope.name()), linear_(scope, options) {
  if (!lora) return;
  parts_ = lora_parts(*lora, linear_.weight());
  scale_ = lora->scale();
  for (const LoraPart& part : parts_) {
    scope.root().declare(part.a);
    scope.root().declare(part.b);
  }
}

Tensor LoraLinear::operator()(Builder& graph, const Tensor& x, op::Activation activation) const {
  const bool is_adapted = !parts_.empty() && graph.weight_set() != WeightSet::base;
  return linear_(graph, x, activation, is_adapted ? update(graph, x) : Tensor{});
}

Tensor LoraLinear::update(Builder& graph, const Tensor& x) const {
  // The parts of a fused projection run as one, so that its input is read and its output written only once.
  const int64_t outputs = linear_.weight().shape.rows;
  const LoraPart& first = parts_.front();
  const bool is_fused = first.rows() < outputs;
  const Tensor a = is_fused ? joined_a(graph, name_, parts_, first.a.shape.rows) : graph.parameter(first.a);
  const Tensor b = is_fused ? joined_b(graph, name_, parts_, {outputs, a.rows}) : graph.parameter(first.b);

  const Tensor low = graph.value(name_ + ".low_rank", x, a.rows, x.dtype);
  const Tensor out = graph.value(name_ + ".lora", x, b.rows, x.dtype);
  graph.forward(op::Matmul{.a = x, .b = a, .out = low, .transpose_b = true});
  graph.forward(op::Matmul{.a = low, .b = b, .out = out, .transpose_b = true, .alpha = scale_});
  return out;
}

TrainedRows::TrainedRows(const ParameterScope& scope, const ParameterSpec& table,
                         const std::optional<LoraConfig>& lora)
    : table_(table) {
  if (!lora) return;
  tokens_ = lora->tokens;
  rows_ = trained_rows_of(*lora, table);
  if (rows_) scope.root().declare(*rows_);
}

void TrainedRows::copy_into_table(Builder& graph) const {
  for (int64_t row = 0; rows_ && !is_packed(graph) && row < std::ssize(tokens_); ++row) {
    graph.emit(op::Copy{.x = graph.slice(graph.parameter(rows_), row, 1),
                        .out = graph.slice(graph.parameter(table_), tokens_[row], 1)});
  }
}

Tensor TrainedRows::one_hot(Builder& graph) const {
  return selector(graph, table_.name, graph.matrix(table_).outputs, tokens_);
}

Tensor TrainedRows::look_up(Builder& graph, const layers::Embedding& table, const Tensor& ids) const {
  if (!rows_ || !(graph.options().training || is_packed(graph))) return table(graph, ids);
  const Tensor rows = graph.parameter(rows_);
  const Tensor is_token = graph.value(rows_->name + ".is_token", ids, rows.rows, rows.dtype);
  graph.emit(op::Gather{.table = one_hot(graph), .ids = ids, .out = is_token});
  Tensor own;
  if (is_packed(graph)) {
    own = graph.value(rows_->name + ".embedded", ids, rows.cols, rows.dtype);
    graph.emit(op::Matmul{.a = is_token, .b = rows, .out = own});
  }
  const Tensor embedded = table(graph, ids, own);
  graph.divert_gradient(
      embedded, [&graph, d_rows = graph.gradient(rows), is_token](const Tensor& d_embedded) {
        graph.emit(
            op::Matmul{.a = is_token, .b = d_embedded, .addend = d_rows, .out = d_rows, .transpose_a = true});
      });
  return embedded;
}

layers::Head::TrainedRows TrainedRows::of_head(Builder& graph) const {
  if (!rows_ || !(graph.options().training || is_packed(graph))) return {};
  return {.rows = graph.parameter(rows_), .selector = in_compute_type(graph, one_hot(graph))};
}

}  // namespace dew
