#include "objective/table/table_objective.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "data/table/typical_values.h"
#include "io/json/settings.h"
#include "objective/table/event_objective.h"
#include "objective/table/forecast_objective.h"

namespace dew {

void require_stride_in_context(int64_t stride, int64_t context, std::string_view model) {
  if (stride < 1 || stride > context)
    throw UsageError("--stride: must be from 1 to {}, the context of {}, not {}", context, model, stride);
}

void TableScoring::check_stride(int64_t context) const {
  if (stride) require_stride_in_context(*stride, context, "the model");
}

bool is_forecast(Settings& objective) {
  return objective.has("kind") && *objective.raw("kind") == "forecast";
}

std::unique_ptr<TableObjective> read_table_objective(Settings& settings, const ModelConfig& model,
                                                     TableSchema schema, const TableSplit* train) {
  if (is_forecast(settings)) {
    ForecastTask task = ForecastTask::read(settings, schema, model, train);
    return std::make_unique<ForecastObjective>(model, std::move(schema), std::move(task));
  }
  EventTask task = EventTask::read(settings, schema, model, train);
  const auto has_typical_value = [](const Column& column) { return column.median || column.most_common; };
  if (train != nullptr && std::ranges::none_of(schema.columns, has_typical_value))
    measure_typical_values(*train, schema);
  return std::make_unique<EventObjective>(model, std::move(schema), std::move(task));
}

}  // namespace dew
