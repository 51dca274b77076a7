#include "model/forecast_model.h"

#include <algorithm>

namespace dew {
namespace {

/// The covariates, the patch itself, and which column it is of.
std::vector<EventField> patch_fields(const ForecastShape& shape) {
  std::vector<EventField> fields = shape.covariates;
  fields.emplace_back();
  fields.push_back({.column = static_cast<size_t>(shape.columns), .classes = shape.columns});
  return fields;
}

}  // namespace

int64_t ForecastShape::real_features() const {
  return real_feature_count(patch * (1 + std::ranges::count(covariates, 0, &EventField::classes)));
}

ForecastTransformer::ForecastTransformer(const ParameterScope& scope, const ModelConfig& config,
                                         const ForecastShape& shape)
    : shape_(shape),
      transformer_(scope, config),
      embedding_(scope, config, patch_fields(shape), shape.real_features()),
      mixtures_(scope / "mixtures", {.inputs = config.width,
                                     .outputs = shape.steps() * shape.mixture_width(),
                                     .bias = true,
                                     .bias_deviation = 0.1F,  // components that start equal would stay equal
                                     .role = Role::head}),
      linear_(scope / "linear",
              {.inputs = shape.history_width(), .outputs = shape.steps(), .role = Role::head}) {}

Tensor ForecastTransformer::operator()(Builder& graph, const Operands& operands) const {
  const DType compute = graph.options().compute;
  const Tensor hidden =
      transformer_(graph, embedding_(graph, operands.ids, operands.features), operands.attention);
  const Tensor summary = layers::mean_pool(graph, "summary", hidden, shape_.patches());
  const Tensor mixtures = layers::reshape(graph, mixtures_(graph, summary), shape_.mixture_width());
  const Tensor shifts =
      layers::reshape(graph, linear_(graph, layers::cast(graph, operands.history, compute)), 1);

  std::vector<float> is_location(shape_.mixture_width());
  std::fill_n(is_location.begin() + shape_.components, shape_.components, 1.F);
  const Tensor spread =
      layers::cast(graph, graph.constant("is_location", {mixtures.cols, 1}, is_location), compute);
  const Tensor shifted = graph.value_like("forecast", mixtures);
  graph.forward(layers::linear_map({.dense = spread}, {.a = shifts, .addend = mixtures, .out = shifted}));
  return shifted;
}

}  // namespace dew
