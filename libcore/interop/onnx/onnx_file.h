#pragma once

#include <string>
#include <string_view>

#include "interop/onnx/module/module.h"
#include "io/file/file.h"

namespace dew {

/// Throws, naming the model `name`, unless this build can write ONNX and a file can hold so many weights.
void require_onnx_export(const std::string& name, int64_t parameters);

/// Checks the model, and writes it atomically.
void write_onnx(OnnxModel model, const std::string& name, const Path& path);

/// Whether a file that starts so was written by write_onnx().
bool is_dews_onnx(std::string_view start);

}  // namespace dew
