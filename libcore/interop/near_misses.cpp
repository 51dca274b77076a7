#include "interop/near_misses.h"

#include <algorithm>

#include "base/error.h"
#include "interop/model_folder.h"

namespace dew {
namespace {

bool path_exists(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

/// OWNER/NAME, where no folder is called OWNER.
bool is_like_hub_name(const std::string& model) {
  return std::ranges::count(model, '/') == 1 && !model.starts_with('/') && !model.ends_with('/') &&
         model.find(':') == std::string::npos && model.find(".safetensors") == std::string::npos &&
         !path_exists(Path(model).parent_path());
}

/// Whether it is a file of weights in a Hugging Face folder, and not a checkpoint that was put there.
bool is_folder_weights(const Path& path) {
  std::error_code ignored;
  return path.extension() == ".safetensors" && is_regular_file(path, ignored) &&
         is_model_folder(absolute(path).parent_path()) &&
         !read_safetensors_header(ZstdReader(path)).metadata.contains("tokenizer");
}

}  // namespace

void explain_near_miss(const std::string& model) {
  if (model.empty()) return;
  const Path path = model;
  const auto refuse_if = [&](bool holds, std::string_view advice) {
    if (holds) throw DataError("{}: {}", model, advice);
  };
  refuse_if(is_like_hub_name(model),
            "no such checkpoint or folder; for a model on the hub, run 'dew-ckpt fetch' and give its folder");
  refuse_if(is_folder_weights(path), "is one file of a Hugging Face folder; give the folder");
  refuse_if(path_exists(path / "adapter_model.safetensors"), "has no adapter_config.json; download that too");
  refuse_if(path_exists(path / "snapshots") && path_exists(path / "blobs"),
            "is in the hub's cache, but has no refs/main; give one of the folders in its snapshots");
  const bool has_weights =
      path_exists(path / "model.safetensors") || path_exists(path / "model.safetensors.index.json");
  refuse_if(has_weights && !path_exists(path / "experiment.json"), "has no config.json; download that too");
}

}  // namespace dew
