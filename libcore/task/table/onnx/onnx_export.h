#pragma once

#include <optional>

#include "backend/backend.h"
#include "checkpoint/checkpoint.h"

namespace dew {

struct TableOnnxOptions {
  bool draws = false;                 // the file takes random numbers, and draws with them
  std::optional<bool> excludes_seen;  // by default as in validation
};

/// Writes a model of a table as the ONNX file that docs/onnx.md describes. The back end only holds the
/// weights.
void export_table_onnx(const Checkpoint& checkpoint, Backend& backend, const TableOnnxOptions& options,
                       const Path& path);

}  // namespace dew
