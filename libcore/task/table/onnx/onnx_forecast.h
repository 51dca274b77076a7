#pragma once

#include "infer/table/table_model.h"
#include "task/table/onnx/onnx_table.h"

namespace dew {

/// Adds the nodes and outputs that give what Forecaster does for one horizon. The view must fill the context.
void write_forecast_onnx(const ForecastModel& model, OnnxTable& table);

}  // namespace dew
