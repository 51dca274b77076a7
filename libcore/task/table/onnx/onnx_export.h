#pragma once

#include <optional>

#include "checkpoint/checkpoint.h"

namespace dew {

struct TableOnnxOptions {
  bool draws = false;                 // the file takes random numbers, and draws with them
  std::optional<bool> excludes_seen;  // by default as in validation
};

/// Writes a model of a table as the ONNX file that docs/onnx.md describes.
void export_table_onnx(const Checkpoint& checkpoint, const TableOnnxOptions& options, const Path& path);

}  // namespace dew
