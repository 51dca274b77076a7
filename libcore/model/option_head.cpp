#include "model/option_head.h"

#include "model/transformer.h"

namespace dew {
namespace {

/// For each row, the two vectors whose cosine it takes.
constexpr auto kComparedInput = "compared";

}  // namespace

OptionHead::OptionHead(const ParameterScope& scope, const ModelConfig& model, float similarity)
    : similarity_(similarity),
      hidden_(scope / "option_head.hidden", {.inputs = model.width,
                                             .outputs = model.width,
                                             .deviation = kGpt2Deviation,
                                             .bias = true,
                                             .role = Role::head}),
      // A bias would move every option alike.
      score_(scope / "option_head.score",
             {.inputs = model.width, .outputs = 1, .role = Role::head, .per_class = true}) {}

std::vector<Range> OptionHead::vectors_of(const Spans& spans) const {
  std::vector<Range> ranges = spans.markers;
  if (similarity_ == 0) return ranges;
  ranges.insert(ranges.end(), spans.options.begin(), spans.options.end());
  ranges.push_back(spans.state);
  return ranges;
}

void OptionHead::fill(Inputs& inputs, int64_t row, int64_t options) const {
  if (similarity_ == 0) return;
  const std::span<int32_t> compared = inputs.get<int32_t>(kComparedInput).subspan(2 * row);
  for (int64_t option = 0; option < options; ++option) {
    compared[2 * option] = static_cast<int32_t>(row + options + option);
    compared[2 * option + 1] = static_cast<int32_t>(row + 2 * options);
  }
}

Tensor OptionHead::operator()(Builder& graph, const Tensor& vectors) const {
  const Tensor hidden =
      hidden_(graph, layers::cast(graph, vectors, graph.options().compute), op::Activation::gelu);
  const Tensor scores = layers::cast(graph, score_(graph, hidden), DType::f32);
  if (similarity_ == 0) return scores;

  const Tensor rows =
      graph.batch_input(kComparedInput, DType::i32, {2 * graph.info(vectors).example_rows, 1});
  const Tensor both =
      layers::take_rows(graph, "compared", layers::unit_length(graph, "directions", vectors), rows);
  const Tensor products =
      layers::gate(graph, "products", layers::reshape(graph, both, 2 * vectors.cols), op::Activation::none);
  std::vector<float> sums_first_column(scores.cols * vectors.cols);
  std::fill_n(sums_first_column.begin(), vectors.cols, similarity_);
  const op::Matmul total{.a = products,
                         .b = graph.constant("similarity", {scores.cols, vectors.cols}, sums_first_column),
                         .addend = scores,
                         .out = graph.value_like("option_scores", scores),
                         .transpose_b = true};
  graph.forward(total);
  return total.out;
}

}  // namespace dew
