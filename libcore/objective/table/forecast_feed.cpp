#include "objective/table/forecast_feed.h"

#include <algorithm>
#include <cmath>

namespace dew {
namespace {

ViewScale scale_of(std::span<const float> cells) {
  double count = 0;
  double sum = 0;
  for (const float cell : cells) {
    count += std::isnan(cell) ? 0 : 1;
    sum += std::isnan(cell) ? 0 : cell;
  }
  if (count == 0) return {};
  const double mean = sum / count;
  double squares = 0;
  for (const float cell : cells) squares += std::isnan(cell) ? 0 : (cell - mean) * (cell - mean);
  const double deviation = std::sqrt(squares / count);
  return {mean, deviation > ViewScale::kMinDeviation ? deviation : 1};
}

}  // namespace

ForecastFeed::ForecastFeed(const ParameterScope& scope, const ModelConfig& model, const TableSchema& schema,
                           const ForecastTask& task)
    : schema_(schema),
      task_(task),
      shape_(task.shape(schema, model.context)),
      network_(scope, model, shape_) {}

Tensor ForecastFeed::build(Builder& graph) const {
  const int64_t patches = shape_.patches();
  ForecastTransformer::Operands operands;
  for (const EventField& field : shape_.covariates) {
    if (field.classes > 0)
      operands.ids.push_back(graph.batch_input(field.ids_input(), DType::i32, {patches, 1}));
  }
  operands.ids.push_back(graph.batch_input("column", DType::i32, {patches, 1}));
  operands.features = graph.batch_input("features", DType::f32, {patches, shape_.real_features()});
  operands.history = graph.batch_input("history", DType::f32, {1, shape_.history_width()});
  operands.attention = sequence_inputs(graph, patches, /*causal=*/false);
  return network_(graph, operands);
}

ViewScale ForecastFeed::fill(Inputs& inputs, int64_t slot, const EventView& view, size_t column) const {
  const int64_t patch = shape_.patch;
  const int64_t pad = view.pad(shape_.context);
  const int64_t lead = shape_.patches() * patch - shape_.context;  // the first patch starts before the view
  const auto cells_of = [&](size_t place) {
    return view.events.column(place).subspan(view.start + pad, shape_.context - pad);
  };

  const std::span<float> features = inputs.cleared<float>("features", slot);
  int64_t first_feature = 0;
  const auto add_reals = [&](std::span<const float> cells, const ViewScale& scale) {
    for (int64_t at = 0; at < lead + shape_.context; ++at) {
      set_real_features(
          features.subspan(at / patch * shape_.real_features() + first_feature + 2 * (at % patch)),
          at < lead + pad ? NAN : scale.relative(cells[at - lead - pad]));
    }
    first_feature += 2 * patch;
  };
  const ViewScale scale = scale_of(cells_of(column));
  add_reals(cells_of(column), scale);
  for (const EventField& field : shape_.covariates) {
    const std::span<const float> cells = cells_of(field.column);
    if (field.classes == 0) {
      add_reals(cells, {});
      continue;
    }
    for (int64_t at = patch - 1 - lead - pad;
         int32_t & id : inputs.cleared<int32_t>(field.ids_input(), slot)) {
      if (at >= 0) id = static_cast<int32_t>(cells[at]);
      at += patch;
    }
  }

  std::ranges::fill(inputs.cleared<int32_t>("column", slot), static_cast<int32_t>(column));
  const std::span<float> history = inputs.cleared<float>("history", slot);
  // A linear map cannot tell that a value is missing, and would take a 0 for a jump to the mean.
  float last = 0;
  for (int64_t at = pad; const float cell : cells_of(column)) {
    if (!std::isnan(cell)) last = scale.relative(cell);
    history[at] = last * static_cast<float>(shape_.history_gain(at));
    ++at;
  }
  fill_one_sequence(inputs, slot, 0, shape_.patches());
  return scale;
}

LogisticMixture ForecastFeed::mixture(std::span<const float> outputs, int64_t step, size_t column,
                                      const ViewScale& scale) const {
  const float lowest = task_.scales[column].scaled_lowest(schema_.columns[column]);
  return LogisticMixture(outputs.subspan(step * shape_.mixture_width(), 3 * shape_.components),
                         (lowest - scale.mean) / scale.deviation);
}

}  // namespace dew
