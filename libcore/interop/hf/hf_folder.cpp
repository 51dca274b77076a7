#include "interop/hf/hf_folder.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "interop/foreign_tensors.h"
#include "io/array/safetensors.h"
#include "io/file/atomic.h"
#include "io/file/input_guard.h"
#include "io/json/json.h"

namespace dew {
namespace {

/// The files that dew exported with these weights; empty if dew did not. The list is in the weights, because
/// transformers would copy a key of config.json into folders of its own.
std::set<std::string> exported_names(const Path& weights) {
  try {
    ExportMark mark = read_safetensors_header(ZstdReader(weights)).metadata;
    if (mark["writer"] != "dew") return {};
    std::set<std::string> names = {weights.filename(), "tokenizer.json", "tokenizer_config.json"};
    if (!mark.contains("files")) {  // version 0.1 always wrote the same ones
      if (weights.filename() == "model.safetensors") names.insert({"config.json", "generation_config.json"});
      if (weights.filename() != "model.safetensors") names.insert("adapter_config.json");
      return names;
    }
    for (const Json& name : parse_json(mark["files"], weights.string())) {
      if (name.is_string()) names.insert(name.get<std::string>());
    }
    return names;
  } catch (const DataError&) {
    return {};
  }
}

void require_replaceable_export(const Path& folder, const std::string& weights) {
  const std::string name = folder;
  if (name == "-") throw UsageError("-o -: this format is a folder, so it cannot go to stdout; name one");
  if (!is_directory(folder)) return;
  const InspectingOutput inspecting;
  if (equivalent(folder, ".")) {
    throw UsageError("{}: is the working folder, which cannot be replaced; name a new folder", name);
  }
  const std::set<std::string> own = exported_names(folder / weights);
  if (!is_empty(folder) && own.empty()) {
    throw UsageError(
        "{}: is a folder that dew did not export in this format, so it is not replaced; name another or "
        "remove it",
        name);
  }
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    const std::string file = entry.path().lexically_relative(folder);
    const auto inside = own.lower_bound(file + "/");
    if (entry.is_directory() ? inside != own.end() && inside->starts_with(file + "/") : own.contains(file))
      continue;
    throw UsageError("{}: holds '{}', which dew did not write, so it is not replaced; move that out first",
                     name, file);
  }
}

}  // namespace

DtypeNames dtype_names(Encoding encoding) {
  if (block_size(encoding) > 1) throw UsageError("a quantised --dtype needs --format gguf");
  if (encoding == Encoding::f32) return {"F32", "float32"};
  return encoding == Encoding::f16 ? DtypeNames{"F16", "float16"} : DtypeNames{"BF16", "bfloat16"};
}

void write_export(const Path& folder, const ExportedFiles& files, const std::string& weights,
                  FunctionRef<void(const ExportMark&, File)> write_weights) {
  require_replaceable_export(folder, weights);
  AtomicFolder output(folder);
  Json names = Json::array();
  for (const auto& [name, content] : files) {
    // Some names come from the checkpoint, and must not lead out of the folder.
    listed_file(folder / weights, name);
    std::error_code reported_by_create;
    create_directories((output.path() / name).parent_path(), reported_by_create);
    output.create(name).write(content);
    names.push_back(name);
  }
  write_weights({{"format", "pt"}, {"writer", "dew"}, {"files", to_line(names)}}, output.create(weights));
  require_replaceable_export(folder, weights);  // again, as time has passed
  output.commit();
}

}  // namespace dew
