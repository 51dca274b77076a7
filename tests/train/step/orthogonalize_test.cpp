#include "train/step/orthogonalize.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "backend/cpu/cpu_backend.h"
#include "graph/executor.h"
#include "graph/layers.h"
#include "support/catch.h"

namespace dew::test {
namespace {

/// Element `index` of vector `which` of the cosine basis, which is orthonormal.
double cosine_basis(int64_t which, int64_t index, int64_t size) {
  const auto length = static_cast<double>(size);
  return std::sqrt((which == 0 ? 1 : 2) / length) * std::cos(std::numbers::pi * static_cast<double>(which) *
                                                             (static_cast<double>(index) + 0.5) / length);
}

/// Between the cosine bases, so that the singular values of a result can be read off.
std::vector<float> with_singular_values(Shape shape, const std::vector<double>& values) {
  std::vector<float> matrix(shape.size());
  for (int64_t index = 0; index < shape.size(); ++index) {
    double sum = 0;
    for (int64_t k = 0; k < std::ssize(values); ++k)
      sum += values[k] * cosine_basis(k, index / shape.cols, shape.rows) *
             cosine_basis(k, index % shape.cols, shape.cols);
    matrix[index] = static_cast<float>(sum);
  }
  return matrix;
}

std::vector<float> orthogonalized(const std::vector<float>& matrix, Shape shape, DType compute,
                                  int64_t batch = 1) {
  const auto backend = make_cpu_backend();
  const ParameterLayout layout({}, 1);
  Builder graph(layout, {.compute = compute});
  const Tensor x =
      layers::cast(graph, graph.constant("x", {batch * shape.rows, shape.cols}, matrix), compute);
  const Tensor out = graph.output(
      layers::cast(graph, orthogonalize(graph, "x", x, batch, MuonCoefficients::polar_express), DType::f32));
  Memory memory(*backend);
  Executor executor(graph.finish(), memory);
  executor.run(Inputs(executor.graph()), 1);
  std::vector<float> result(matrix.size());
  executor.download(out, std::span(result));
  return result;
}

}  // namespace

TEST_CASE("orthogonalizing keeps the singular vectors and takes their values to near 1") {
  const Shape shape = GENERATE(Shape{40, 40}, Shape{130, 36}, Shape{100, 170});
  const DType compute = GENERATE(DType::f32, DType::bf16);
  const int64_t rank = GENERATE(1, 3, 36);
  CAPTURE(shape.rows, shape.cols, name_of(compute), rank);
  std::vector<double> values;
  for (int64_t k = 1; k <= rank; ++k) values.push_back(7 * std::pow(static_cast<double>(k), -1.4));
  const std::vector<float> result = orthogonalized(with_singular_values(shape, values), shape, compute);

  for (int64_t k = 0; k < rank; ++k) {
    double value = 0;
    for (int64_t index = 0; index < shape.size(); ++index)
      value += result[index] * cosine_basis(k, index / shape.cols, shape.rows) *
               cosine_basis(k, index % shape.cols, shape.cols);
    CHECK(std::abs(value - 1) < 0.65);  // the quintics leave from 0.44 to 1.56
    values[k] = value;
  }
  // Rounding adds small singular values of its own, which are scaled up like the others.
  const std::vector<float> kept = with_singular_values(shape, values);
  double stray = 0;
  for (size_t index = 0; index < kept.size(); ++index) stray += std::pow(result[index] - kept[index], 2);
  CHECK(std::sqrt(stray) < (compute == DType::f32 ? 0.003 : 1.5));
}

TEST_CASE("orthogonalizing diverges on none of many matrices of nearly low rank") {
  constexpr Shape kShape{4, 32};
  constexpr int64_t kCount = 2000;
  const DType compute = GENERATE(DType::f32, DType::bf16);
  std::vector<float> matrices(kCount * kShape.size());
  for (int64_t index = 0; index < std::ssize(matrices); ++index) {
    const int64_t matrix = index / kShape.size();
    const Random random = Random(1).fork(matrix);
    const int64_t row = index / kShape.cols % kShape.rows;
    for (int64_t k = 0; k < kShape.rows; ++k) {
      const double size = std::pow(k + 1, -3.0 * static_cast<double>(matrix) / kCount);
      matrices[index] += static_cast<float>(size) * random.fork(k).normal(row) *
                         random.fork(k).normal(kShape.rows + index % kShape.cols);
    }
  }
  const std::vector<float> results = orthogonalized(matrices, kShape, compute, kCount);
  // No row is longer than the largest singular value.
  double longest = 0;
  for (auto row = results.begin(); row != results.end(); row += kShape.cols)
    longest = std::max(longest, std::sqrt(std::inner_product(row, row + kShape.cols, row, 0.0)));
  CHECK(longest > 1);
  CHECK(longest < 1.75);
}

}  // namespace dew::test
