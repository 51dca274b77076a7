#include "objective/table/forecast_task.h"

#include <algorithm>

#include "objective/table/column_settings.h"

namespace dew {
namespace {

constexpr int64_t kMaxHorizon = 4096;

/// The dataset's --max-target-offset, if it was given one.
int64_t default_horizon(const TableSplit* train, int64_t context) {
  constexpr int64_t kUsual = 96;
  const int64_t offset = train == nullptr ? 1 : train->window_length() - train->context();
  return offset > 1 ? std::min(offset, kMaxHorizon) : std::min(kUsual, context);
}

}  // namespace

ForecastTask ForecastTask::read(Settings& settings, const TableSchema& schema, const ModelConfig& model,
                                const TableSplit* train) {
  ColumnSettings columns(settings, schema);
  TrainingSample sample(schema, train);
  ForecastTask task;
  settings.word("kind", "forecast", {"forecast"});
  task.horizon = settings.integer("horizon", default_horizon(train, model.context), 1, kMaxHorizon);
  task.patch = settings.integer("patch", std::clamp<int64_t>(model.context / 8, 1, 24), 1, model.context);
  task.components = settings.integer("components", 2, 1, op::LogisticMixture::kMaxComponents);

  task.targets = columns.columns("targets", [&](size_t place) {
    return schema.columns[place].is_real() && place != schema.gap_place();
  });
  if (task.targets.empty())
    settings.refuse(
        "kind",
        "is forecast, which needs a real column; name columns of whole numbers with dew-window table --real");
  const auto is_target = [&](size_t place) { return std::ranges::binary_search(task.targets, place); };
  task.inputs = columns.columns(
      "inputs", [&](size_t place) { return place != schema.gap_place() && place != schema.end_place(); });
  for (const size_t place : task.targets) {
    const std::string& name = schema.columns[place].name;
    if (!schema.columns[place].is_real())
      settings.refuse("targets",
                      "names " + name + ", which is categorical; make the dataset with --real " + name);
    if (!std::ranges::binary_search(task.inputs, place))
      settings.refuse("inputs", "lacks the target " + name + ", which is forecast from its own history");
  }

  task.scales = columns.real_scales(sample, is_target, [](size_t /*place*/) { return false; });
  if (std::ranges::any_of(task.scales, [](const RealScale& scale) { return scale.log.has_value(); }))
    settings.refuse("log_scales", "is not for the kind forecast; drop it");
  const int64_t season =
      settings.has("season") ? 1 : sample.season(task.targets, model.context, task.horizon);
  task.season = settings.integer("season", season, 1, model.context);
  return task;
}

ForecastShape ForecastTask::shape(const TableSchema& schema, int64_t context) const {
  ForecastShape sizes{.context = context,
                      .patch = patch,
                      .horizon = horizon,
                      .components = components,
                      .columns = std::ssize(schema.columns)};
  for (const size_t place : inputs) {
    const Column& column = schema.columns[place];
    if (!std::ranges::binary_search(targets, place))
      sizes.covariates.push_back({.column = place, .classes = column.is_real() ? 0 : column.classes()});
  }
  return sizes;
}

}  // namespace dew
