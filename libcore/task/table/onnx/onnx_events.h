#pragma once

#include "infer/table/table_model.h"
#include "task/table/onnx/onnx_table.h"

namespace dew {

/// Adds the nodes and outputs that give what Predictor does after each sequence's last event.
void write_events_onnx(const TableModel& model, OnnxTable& table);

}  // namespace dew
