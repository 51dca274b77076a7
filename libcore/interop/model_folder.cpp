#include "interop/model_folder.h"

#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"
#include "checkpoint/run_folder.h"
#include "interop/gguf/gguf_file.h"
#include "interop/gguf/gguf_tokenizer.h"
#include "interop/importers.h"
#include "interop/near_misses.h"
#include "interop/peft/peft_import.h"
#include "interop/pytensorforge/ptf_import.h"
#include "tokenizer/formats/tokenizer_folder.h"

namespace dew {
namespace {

namespace fs = std::filesystem;

bool holds(const Path& folder, const Path& name) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(folder / name, ignored));
}

}  // namespace

std::optional<Path> foreign_folder(const std::string& model, const Path& file) {
  if (model.empty()) return std::nullopt;
  const Path folder = model;
  if (holds(folder, "refs/main") && holds(folder, "snapshots")) {  // an entry of the hub's cache
    const std::string commit = read_file(folder / "refs/main", 1000);
    return listed_file(folder / "main", "snapshots/" + commit.substr(0, commit.find_first_of("\r\n")));
  }
  const RunFolder run(folder);
  const bool is_run =
      holds(folder, run.experiment().filename()) || holds(folder, run.final_model().filename());
  return holds(folder, file) && !is_run && run.steps().empty() ? std::optional(folder) : std::nullopt;
}

bool is_model_folder(const std::string& model) {
  return foreign_folder(model, "config.json") || peft_folder(model);
}

bool is_foreign_model(const std::string& model) {
  return is_model_folder(model) || is_gguf(model);
}

std::vector<Path> find_any_models(const std::string& model) {
  return is_model_folder(model) ? std::vector<Path>{model} : find_models(model);
}

Checkpoint open_model(const std::string& model, const std::string& peft_base) {
  if (is_foreign_model(model)) return open_model_at(model, peft_base);
  try {
    return open_model_at(find_model(model));
  } catch (const DataError&) {
    explain_near_miss(model);
    throw;
  }
}

Checkpoint open_model_at(const Path& path, const std::string& peft_base) {
  if (const std::optional<Path> folder = peft_folder(path)) return open_peft_folder(*folder, peft_base);
  if (is_gguf(path)) return as_checkpoint(read_gguf_model(path));
  const std::optional<Path> folder = foreign_folder(path, "config.json");
  if (!folder) return Checkpoint(path);
  const Json config = read_json_file(*folder / "config.json");
  return as_checkpoint(is_ptf(config) ? read_ptf_folder(*folder, config) : read_hf_folder(*folder, config));
}

bool has_weights_hash(const Path& path) {
  const std::optional<Path> folder = foreign_folder(path, "config.json");
  return folder && !peft_folder(path) && is_ptf(read_json_file(*folder / "config.json"));
}

std::optional<Path> folder_tokenizer_file(const std::string& model) {
  for (const char* name : {"tokenizer.json", "vocab.json", "vocab.txt", "tokenizer.model"}) {
    if (const auto folder = foreign_folder(model, name)) return find_tokenizer_file(*folder);
  }
  return std::nullopt;
}

Tokenizer open_model_tokenizer(const std::string& model) {
  if (const auto file = folder_tokenizer_file(model)) return read_hf_tokenizer(*file);
  if (is_gguf(model)) return read_gguf_tokenizer(GgufFile(model));  // whatever its architecture
  if (const auto folder = foreign_folder(model, "config.json"); folder && !peft_folder(model)) {
    const Json config = read_json_file(*folder / "config.json");
    if (is_ptf(config)) return read_ptf_tokenizer(*folder, config);
  }
  const Checkpoint checkpoint = open_model(model);
  if (const Tokenizer* tokenizer = checkpoint.info().codec.find_tokenizer()) return *tokenizer;
  throw DataError("{}: is a model of {}, and has no tokenizer", model,
                  checkpoint.info().codec.terms().subject);
}

Path checkpoint_destination(const std::string& output) {
  if (output == "-") throw UsageError("-o -: name a file, such as model.safetensors.zst");
  return output;
}

}  // namespace dew
