#pragma once

#include <map>
#include <string>

#include "base/function_ref.h"
#include "interop/encoding.h"
#include "io/file/file.h"

// What the folders that dew writes for transformers and for PEFT have in common.
namespace dew {

/// In a folder that `dew-ckpt fetch` wrote: its repository, commit and checksums.
constexpr auto kFetchRecord = ".dew-fetch.json";

struct DtypeNames {
  std::string safetensors, torch;
};

DtypeNames dtype_names(Encoding encoding);

/// Contents, by name within the folder.
using ExportedFiles = std::map<std::string, std::string>;

/// The safetensors metadata by which dew recognises its own export and that export's files.
using ExportMark = std::map<std::string, std::string>;

/// Writes `files` and the file `weights` atomically, unless that would replace something that dew did not
/// write.
void write_export(const Path& folder, const ExportedFiles& files, const std::string& weights,
                  FunctionRef<void(const ExportMark&, File)> write_weights);

}  // namespace dew
