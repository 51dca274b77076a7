#include "interop/peft/peft_import.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/printable.h"
#include "interop/hf/hf_chat_template.h"
#include "interop/hf/hf_files.h"
#include "interop/importers.h"
#include "interop/model_folder.h"
#include "interop/peft/peft_edits.h"
#include "model/text_transformer.h"
#include "tokenizer/formats/tokenizer_folder.h"

namespace dew {
namespace {

bool folder_has(const Path& folder, const char* name) {
  std::error_code ignored;
  return exists(symlink_status(folder / name, ignored));
}

Path peft_weights(const Path& folder) {
  if (folder_has(folder, kPeftWeightsFile)) return folder / kPeftWeightsFile;
  if (folder_has(folder, "adapter_model.bin")) {
    throw DataError(
        "{}: has its weights only as adapter_model.bin, a pickle, which dew does not read; load the adapter "
        "in PEFT and call save_pretrained, which writes safetensors",
        folder.string());
  }
  throw DataError("{}: has no {}; download the weights too", folder.string(), kPeftWeightsFile);
}

ModelSource open_peft_base(const Path& folder, const std::string& place) {
  // Adapters could name each other for ever.
  std::optional<Checkpoint> base;
  if (!peft_folder(place)) base = open_model(place);
  if (!base || base->info().base) {
    throw DataError("{}: its base must be a whole model, and {} is an adapter; make one with dew-ckpt merge",
                    folder.string(), place);
  }
  return ModelSource(std::move(*base));
}

std::optional<Tokenizer> peft_tokenizer(const Path& folder) {
  if (const std::optional<Path> file = find_tokenizer_file(folder)) return Tokenizer::load(*file);
  if (!folder_has(folder, "added_tokens.json")) return std::nullopt;
  throw DataError("{}: adds tokens, but has no tokenizer.json; save its tokenizer there with transformers",
                  folder.string());
}

/// `own` are the folder's settings files. Without a template of its own, the model keeps the base's.
void take_peft_template(const Path& folder, const Json& own, Json& whole) {
  if (jinja_templates(own).empty()) return;
  const std::optional<ChatTemplate> chat = hf_chat_template(own, folder).chat;
  const auto set_chat = [&](Json& section) {
    section.erase(kChatTemplateKey);
    if (chat) section[kChatTemplateKey] = chat->to_json();
  };
  set_chat(whole);
  Json files = stored_hf_files(whole);
  if (files.empty()) return;
  erase_jinja_templates(files);
  for (const auto& file : own.items()) {
    if (is_jinja_file(file.key())) files[file.key()] = file.value();
  }
  Json settings = object_at(files, "tokenizer_config.json");
  if (const Json given = object_at(own, "tokenizer_config.json"); given.contains("chat_template"))
    settings["chat_template"] = given["chat_template"];
  files["tokenizer_config.json"] = settings;
  whole[kHfSection]["files"] = files;
  set_chat(whole[kHfSection]);
}

void take_peft_tokenizer(const Path& folder, const Json& own, const Tokenizer& tokenizer,
                         const Tokenizer& of_base, Json& whole) {
  Json& generation = whole["generation"];
  generation["add_bos"] = hf_adds_bos(folder, own, tokenizer);
  // transformers still stops where the base's generation_config.json says.
  if (const std::optional<TokenId> eos = of_base.eos();
      eos && eos != tokenizer.eos() && *eos < tokenizer.vocab_size())
    generation["stop_ids"].push_back(*eos);
  const Json files = stored_hf_files(whole);
  if (files.empty()) return;
  Json settings = object_at(own, "tokenizer_config.json");
  if (const Json before = object_at(files, "tokenizer_config.json"); before.contains("chat_template"))
    settings["chat_template"] = before["chat_template"];
  whole[kHfSection]["files"]["tokenizer_config.json"] = settings;
}

void take_peft_shape(const ModelConfig& merged, const ModelConfig& base, int64_t ids, Json& section) {
  section.erase("vocab_size");
  if (merged.vocab_size > ids) section["vocab_size"] = merged.vocab_size;
  if (merged.tie_embeddings != base.tie_embeddings) section["tie_embeddings"] = merged.tie_embeddings;
  if (merged.heads.kv != base.heads.kv) section["kv_heads"] = merged.heads.kv;
}

}  // namespace

std::optional<Path> peft_folder(const std::string& model) {
  const std::optional<Path> folder = foreign_folder(model, kPeftConfigFile);
  if (!folder || !folder_has(*folder, kPeftConfigFile)) return std::nullopt;
  // Some trainers leave a copy of the base's config.json beside the adapter.
  const bool has_model =
      folder_has(*folder, "config.json") &&
      (folder_has(*folder, "model.safetensors") || folder_has(*folder, "model.safetensors.index.json"));
  return has_model ? std::nullopt : folder;
}

std::string peft_base_place(const Path& folder, const std::string& given) {
  if (!given.empty()) return given;
  const std::string name = PeftConfig(folder / kPeftConfigFile).base_name();
  if (std::error_code ignored; std::filesystem::exists(name, ignored)) return name;
  const bool is_hub_name =
      std::ranges::count(name, '/') == 1 && !name.starts_with('/') && !name.starts_with('.');
  const std::string advice =
      name.empty() ? "that does not name its base; give that with --base"
      : is_hub_name
          ? fmt::format("for {0:.200}; run 'dew-ckpt fetch {0:.200} -o base', and give --base base",
                        printable(name))
          : fmt::format("for {:.200}, which is not here; give its place with --base", printable(name));
  throw DataError("{}: is a PEFT adapter {}. To train from it, first make a whole model with dew-ckpt merge",
                  folder.string(), advice);
}

Checkpoint open_peft_folder(const Path& folder, const std::string& base_place) {
  const PeftConfig config(folder / kPeftConfigFile);
  const Path weights = peft_weights(folder);
  ModelSource base = open_peft_base(folder, peft_base_place(folder, base_place));
  const std::optional<Tokenizer> own_tokenizer = peft_tokenizer(folder);
  const Tokenizer tokenizer = own_tokenizer.value_or(base.tokenizer());
  PeftEdits edits = read_peft_edits(weights, config, base, tokenizer.vocab_size());

  Json whole = parse_json(base.config(), base.name());
  take_peft_shape(edits.model, base.model_config(), tokenizer.vocab_size(), whole["model"]);
  const Json own_files =
      own_tokenizer ? read_hf_files(folder, Json::object(), tokenizer) : read_hf_template_files(folder);
  if (own_tokenizer) take_peft_tokenizer(folder, own_files, tokenizer, base.tokenizer(), whole);
  take_peft_template(folder, own_files, whole);
  // As a merged model of dew's own has it, so that the tools take this for one.
  whole["train"] = {{"lora", {{"rank", config.rank()}, {"alpha", config.alpha()}}}};

  std::vector<TensorEntry> entries = converted_entries(language_model_parameters(edits.model));
  const int64_t file_bytes = base.checkpoint().file_bytes() + File::open_to_read(weights).size();
  return {folder,
          {.config = to_line(whole), .codec = tokenizer},
          std::move(entries),
          file_bytes,
          edited_rows(std::move(base), std::move(edits))};
}

}  // namespace dew
