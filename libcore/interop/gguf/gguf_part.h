#pragma once

#include "interop/foreign_tensors.h"
#include "interop/gguf/gguf_keys.h"

namespace dew {

/// One file of a model, which may have several.
struct GgufPart {
  GgufKeys keys;
  ForeignTensors tensors;  // of any type, with the slowest dimension first
  int64_t file_bytes = 0;
};

/// Checks the header, and that the tensors fill the file without overlapping, but reads no tensor.
GgufPart read_gguf_part(const Path& path);

}  // namespace dew
