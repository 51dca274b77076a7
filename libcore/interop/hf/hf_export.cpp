#include <algorithm>
#include <nlohmann/json.hpp>

#include "interop/exported_tensors.h"
#include "interop/exporters.h"
#include "interop/hf/hf_config.h"
#include "interop/hf/hf_files.h"
#include "interop/hf/hf_folder.h"

namespace dew {
namespace {

/// Sets the BOS and EOS ids in `config`, keeping those that the model came with. A missing id is an explicit
/// null, or transformers would use its class's default.
void set_token_ids(const ModelSource& source, Json& config) {
  const std::optional<TokenId> bos = source.tokenizer().bos();
  config.emplace("bos_token_id", bos ? Json(*bos) : Json());
  // A model that dew has trained ends a document with the tokenizer's EOS, and a turn as its template does.
  if (is_as_imported(source) && config.contains("eos_token_id")) return;
  const Json ends = source.end_ids();
  const Json given = config.value("eos_token_id", Json());
  if (!ends.empty() && std::is_permutation(ends.begin(), ends.end(), given.begin(), given.end())) return;
  config["eos_token_id"] = ends.size() == 1 ? ends.front() : ends;
  if (ends.empty()) config["eos_token_id"] = nullptr;
}

/// The model's original file, updated only where dew's settings have changed since.
Json generation_config(const ModelSource& source, const Json& kept) {
  const Json now = to_hf_generation(object_at(parse_json(source.config(), source.name()), "generation"));
  Json config = kept.empty() ? now : object_at(kept, "generation_config.json");
  const Json before = to_hf_generation(from_hf_generation(config));
  for (const auto& entry : before.items()) {
    if (!now.contains(entry.key()) && !kept.empty()) config.erase(entry.key());
  }
  for (const auto& entry : now.items()) {
    if (entry.value() != before.value(entry.key(), Json())) config[entry.key()] = entry.value();
  }
  if (!is_as_imported(source)) set_token_ids(source, config);
  return config;
}

}  // namespace

const Architecture& export_hf(const ModelSource& source, Encoding encoding, const Path& folder) {
  const std::string dtype = dtype_names(encoding).torch;
  const DescribedModel model = choose_architecture(source, ExportFormat::hf);
  Json config;
  write_hf_config(model, config);
  const Json kept = files_to_export(source);
  config.update(object_at(kept, "config.json"));
  set_token_ids(source, config);
  config["torch_dtype"] = dtype;

  ExportedFiles files = hf_tokenizer_files(source);
  files["config.json"] = to_document(config);
  files["generation_config.json"] = to_document(generation_config(source, kept));
  for (const auto& file : kept.items()) {
    if (file.key().ends_with(".json")) files.emplace(file.key(), to_document(file.value()));
  }
  std::vector<ExportedTensor> tensors;
  for (const Piece& piece : pieces_of(model.config, model.architecture->hf_names))
    tensors.push_back({.piece = piece, .encoding = encoding});
  write_export(folder, files, "model.safetensors", [&](const ExportMark& mark, File file) {
    write_safetensors(source, model, tensors, mark, std::move(file));
  });
  return *model.architecture;
}

}  // namespace dew
