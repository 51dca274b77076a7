#include "task/table/onnx/onnx_export.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "checkpoint/recorded_config.h"
#include "interop/onnx/onnx_file.h"
#include "task/table/onnx/onnx_events.h"
#include "task/table/onnx/onnx_forecast.h"

namespace dew {

void export_table_onnx(const Checkpoint& checkpoint, Backend& backend, const TableOnnxOptions& options,
                       const Path& path) {
  const std::string name = checkpoint.path().string();
  require_onnx_export(name, checkpoint.parameters());
  const auto stored_objective = [&] {
    return recorded_config(checkpoint).value("objective", Json::object());
  };

  if (is_forecast(checkpoint)) {
    if (options.excludes_seen) {
      throw UsageError("--{}-seen: is for labels, and {} forecasts numbers",
                       *options.excludes_seen ? "exclude" : "include", name);
    }
    ForecastModel model(checkpoint, backend);
    OnnxTable table(model.schema, model.weights, model.task.inputs,
                    {.context = model.config.context, .fills_context = true});
    if (options.draws) table.add_uniform_input(model.task.targets.size());
    write_forecast_onnx(model, table);
    return write_onnx(table.finish(stored_objective()), name, path);
  }

  TableModel model(checkpoint, backend);
  if (options.excludes_seen) model.task.set_exclude_seen(*options.excludes_seen, model.schema);
  Json objective = stored_objective();
  objective["exclude_seen"] = Json::array();
  for (const EventTask::Target& target : model.task.targets) {
    if (target.excludes_seen) objective["exclude_seen"].push_back(model.schema.columns[target.column].name);
  }
  OnnxTable table(model.schema, model.weights, model.task.read_columns(),
                  {.context = model.config.context, .ends_with_mask = !model.task.is_causal()});
  if (options.draws) table.add_uniform_input(model.task.targets.size());
  write_events_onnx(model, table);
  write_onnx(table.finish(objective), name, path);
}

}  // namespace dew
