#include "model/position_table.h"

#include <algorithm>
#include <cmath>

namespace dew {
namespace {

/// Keys's kernel with a = -3/4.
double sharp_cubic(double distance) {
  const double x = std::abs(distance);
  return x < 1 ? (1.25 * x - 2.25) * x * x + 1 : ((-0.75 * x + 3.75) * x - 6) * x + 3;
}

/// [count, size]. The edge is repeated.
std::vector<double> axis_weights(int64_t size, int64_t count) {
  std::vector<double> weights(count * size);
  for (int64_t index = 0; index < count; ++index) {
    const double centre =
        (static_cast<double>(index) + 0.5) * static_cast<double>(size) / static_cast<double>(count) - 0.5;
    const auto below = static_cast<int64_t>(std::floor(centre));
    for (int64_t old = below - 1; old <= below + 2; ++old)
      weights[index * size + std::clamp<int64_t>(old, 0, size - 1)] +=
          sharp_cubic(static_cast<double>(old) - centre);
  }
  return weights;
}

}  // namespace

std::vector<float> position_resizing(const ModelConfig& config) {
  const int64_t size = config.position_grid;
  const int64_t count = config.grid.value().extent()[0];
  const int64_t first = config.class_token ? 1 : 0;
  const std::vector<double> axis = axis_weights(size, count);
  std::vector<float> matrix(config.context * config.position_rows());
  if (config.class_token) matrix[0] = 1;
  for (int64_t place = 0; place < count * count; ++place) {
    float* row = &matrix[(first + place) * config.position_rows() + first];
    for (int64_t old = 0; old < size * size; ++old)
      row[old] = static_cast<float>(axis[place / count * size + old / size] *
                                    axis[place % count * size + old % size]);
  }
  return matrix;
}

PositionTable::PositionTable(const ParameterScope& scope, const ModelConfig& config)
    : table_(scope,
             {.shape = {config.position_rows(), config.width}, .deviation = config.embedding_deviation()}) {
  if (config.position_rows() != config.context) resizing_ = position_resizing(config);
}

Tensor PositionTable::add_to(Builder& graph, const Tensor& x, const Tensor& positions) const {
  if (resizing_.empty()) return table_(graph, positions, x);
  const Tensor stored = graph.parameter(table_.weight(), /*master=*/true);
  const Tensor resizing =
      graph.constant("position_resizing", {std::ssize(resizing_) / stored.rows, stored.rows}, resizing_);
  const Tensor resized = graph.fixed_value("resized_positions", DType::f32, {resizing.rows, stored.cols});
  graph.emit(op::Matmul{.a = resizing, .b = stored, .out = resized});
  if (const Tensor d_stored = graph.gradient(stored)) {
    graph.set_backward(resized, [&graph, resizing, d_stored](const Tensor& d_resized) {
      graph.emit(op::Matmul{
          .a = resizing, .b = d_resized, .addend = d_stored, .out = d_stored, .transpose_a = true});
    });
  }
  const Tensor out = graph.value_like("position_embedding", x);
  graph.forward(op::Gather{.table = resized, .ids = positions, .addend = x, .out = out});
  return out;
}

}  // namespace dew
