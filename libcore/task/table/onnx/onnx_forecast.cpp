#include "task/table/onnx/onnx_forecast.h"

#include <cmath>

namespace dew {
namespace {

/// As ViewScale: f64 [examples, 1].
struct OnnxViewScale {
  OnnxValue mean, deviation;

  explicit OnnxViewScale(const OnnxValue& cells) {
    const OnnxValue is_missing = cells.test("IsNaN");
    const OnnxValue values = cells.cast(OnnxType::f64);
    const OnnxValue count = is_missing.test("Not").cast(OnnxType::f64).sum().apply("Max", {values.like(1)});
    const auto average = [&](const OnnxValue& x) { return where(is_missing, 0.0, x).sum() / count; };
    mean = average(values);
    const OnnxValue spread = average((values - mean) * (values - mean)).apply("Sqrt");
    deviation = where(spread.like(ViewScale::kMinDeviation) < spread, spread, 1.0);
  }
};

/// Replaces each NaN with the last number before it in its row, or 0. Each round doubles how far back it
/// looks.
OnnxValue carried_forward(OnnxValue cells, int64_t length) {
  for (int64_t reach = 1; reach < length; reach *= 2)
    cells = where(cells.test("IsNaN"), cells.slice(1, 0, length - reach).pad_columns(reach, 0, NAN), cells);
  return where(cells.test("IsNaN"), 0.0, cells);
}

/// As ForecastFeed::fill(). An example is one target of one sequence, and the examples go by target.
/// `relative` is [examples, context].
OnnxTable::GraphInputs forecast_inputs(const ForecastModel& model, OnnxTable& table,
                                       const OnnxValue& relative) {
  const ForecastShape& shape = model.feed.shape();
  OnnxBuilder& onnx = table.onnx();
  const int64_t lead =
      shape.patches() * shape.patch - shape.context;  // the first patch starts before the view
  const auto patched = [&](const OnnxValue& cells) {
    return real_features_of(cells.pad_columns(lead, 0, NAN));
  };
  const auto for_each_target = [&](const OnnxValue& x) {
    return x.apply("Tile", {onnx.integers({std::ssize(model.task.targets), 1})});
  };

  OnnxTable::GraphInputs inputs;
  std::vector reals = {patched(relative)};
  for (const EventField& field : shape.covariates) {
    if (field.classes == 0) {
      reals.push_back(patched(for_each_target(table.view().cells(field.column))));
      continue;
    }
    const OnnxValue ids = for_each_target(table.view().ids(field.column)).pad_columns(lead, 0, kPaddingId);
    inputs[field.ids_input()] = ids.reshape({-1, shape.patch}).slice(1, shape.patch - 1, shape.patch);
  }
  inputs["features"] = feature_rows(reals, 2 * shape.patch, shape.real_features());
  std::vector<int64_t> gains(shape.context);
  for (int64_t at = 0; at < shape.context; ++at) gains[at] = shape.history_gain(at);
  inputs["history"] = (carried_forward(relative, shape.context) * onnx.integers(gains).cast(OnnxType::f32))
                          .pad_columns(0, shape.history_width() - shape.context, 0);

  const OnnxValue examples = relative.size(0);
  const OnnxValue patches = examples.like(static_cast<double>(shape.patches()));
  const OnnxValue columns =
      onnx.integers({model.task.targets.begin(), model.task.targets.end()}).unsqueeze(1);
  inputs["column"] = columns.expand({columns.size(0), table.view().batch() * patches}).reshape({-1, 1});
  inputs["positions"] = onnx.range(patches).expand({examples, patches}).reshape({-1, 1});
  inputs["bounds"] = onnx.integers({0, shape.patches()}).expand({examples * patches, examples.like(2)});
  return inputs;
}

}  // namespace

void write_forecast_onnx(const ForecastModel& model, OnnxTable& table) {
  const ForecastShape& shape = model.feed.shape();
  std::vector<OnnxValue> histories;
  histories.reserve(model.task.targets.size());
  for (const size_t place : model.task.targets) histories.push_back(table.view().cells(place));
  const OnnxValue cells = concat(histories, 0);
  const OnnxViewScale level(cells);
  const OnnxValue relative = ((cells.cast(OnnxType::f64) - level.mean) / level.deviation).cast(OnnxType::f32);

  const OnnxValue outputs =
      table.run(relative.size(0), forecast_inputs(model, table, relative),
                [&](Builder& graph) { return std::vector{model.feed.build(graph)}; })[0];
  const OnnxValue parameters =
      outputs.reshape({-1, shape.steps(), shape.mixture_width()}).slice(1, 0, shape.horizon);
  const OnnxMixture all = OnnxMixture::of(parameters, shape.components)
                              .mapped(level.deviation.unsqueeze(1), level.mean.unsqueeze(1));

  for (size_t target = 0; target < model.task.targets.size(); ++target) {
    const Column& column = model.schema.columns[model.task.targets[target]];
    const RealScale& scale = model.task.scales[model.task.targets[target]];
    const auto own = [&](const OnnxValue& x) {
      return x.reshape({std::ssize(histories), -1, shape.horizon, shape.components})
          .gather(table.view().batch().like(static_cast<double>(target)));
    };
    const OnnxMixture mixture =
        OnnxMixture{own(all.weights), own(all.locations), own(all.scales)}.mapped(column.unit(), column.mean);
    table.output(column, scale, mixture, {shape.horizon, shape.components});
    const auto by_step = [&](const OnnxValue& x) { return x.reshape({-1, shape.horizon}); };
    const OnnxValue values =
        table.choose(target, by_step(mixture.mean(scale.lowest)),
                     [&](const OnnxValue& share) { return by_step(mixture.quantile(share.unsqueeze(2))); });
    table.output(column, "prediction", table_values(column, scale, values), {shape.horizon},
                 "For each step, in the table's units");
  }
}

}  // namespace dew
