#include "task/wanted_bos.h"

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "checkpoint/run_folder.h"
#include "data/text/manifest.h"
#include "interop/model_folder.h"
#include "io/json/json.h"
#include "task/task.h"
#include "tokenizer/formats/post_processor.h"

namespace dew {
namespace {

bool is_true_in_file(const Path& file, const char* pointer) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(file, ignored) && value_at(read_json_file(file), pointer) == true;
}

/// The folder of the tokenizer's own files. Nothing for a run or a checkpoint.
std::optional<Path> tokenizer_folder(const std::string& source) {
  if (!names_model(source)) return Path(source).parent_path();
  for (const char* file : {"tokenizer.json", "vocab.json", "vocab.txt", "config.json"}) {
    if (std::optional<Path> folder = foreign_folder(source, file)) return folder;
  }
  return std::nullopt;
}

}  // namespace

bool asks_for_bos(const std::string& source, const Tokenizer& tokenizer) {
  if (!tokenizer.bos()) return false;
  const std::optional<Path> folder = tokenizer_folder(source);
  if (!folder) {
    const Checkpoint model = open_model(source);
    return task_of(model.info().codec).adds_bos(model.info(), source);
  }
  for (const char* key : {"/bos", "/schema/add_bos"}) {
    if (has_manifest(*folder) && is_true_in_file(*folder / kManifestFile, key)) return true;
  }
  const std::vector<TokenId> opening = post_processor_tokens(tokenizer).before;
  return (!opening.empty() && opening.front() == tokenizer.bos()) ||
         is_true_in_file(*folder / "tokenizer_config.json", "/add_bos_token");
}

}  // namespace dew
