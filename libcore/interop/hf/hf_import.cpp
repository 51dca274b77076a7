#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/console.h"
#include "base/error.h"
#include "base/printable.h"
#include "interop/hf/generation_defaults.h"
#include "interop/hf/hf_config.h"
#include "interop/hf/hf_files.h"
#include "interop/hf/hf_tensors.h"
#include "interop/importers.h"
#include "tokenizer/formats/json_field.h"
#include "tokenizer/formats/post_processor.h"
#include "tokenizer/formats/tokenizer_folder.h"

namespace dew {
namespace {

namespace fs = std::filesystem;

/// A broken symlink counts, so that opening it reports the error.
bool entry_exists(const Path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::set<Path> listed_weight_files(const Path& folder, const Json& config) {
  Path index = folder / "model.safetensors.index.json";
  if (const Json named = config.value("transformers_weights", Json()); named.is_string()) {
    index = listed_file(folder / "config.json", named.get<std::string>());
    if (index.extension() != ".json") return {index};
  } else if (const Path whole = folder / "model.safetensors"; entry_exists(whole)) {
    return {whole};
  }
  if (!entry_exists(index)) {
    if (entry_exists(folder / "pytorch_model.bin") || entry_exists(folder / "pytorch_model.bin.index.json")) {
      throw DataError(
          "{}: has its weights only as pytorch_model.bin, a pickle, which dew does not read; load the model "
          "in "
          "transformers and call save_pretrained, which writes safetensors",
          folder.string());
    }
    throw DataError("{}: has no model.safetensors; download the weights too", folder.string());
  }
  const Json places = read_optional_object(index).value("weight_map", Json());
  if (!places.is_object()) throw DataError("{}: weight_map is missing", index.string());
  std::set<Path> files;
  for (const Json& place : places) {
    if (!place.is_string()) throw DataError("{}: weight_map must hold the names of files", index.string());
    files.insert(listed_file(index, place.get<std::string>()));
  }
  return files;
}

void add_tensors(const Path& path, const Naming& naming, bool is_multimodal, ForeignTensors& tensors) {
  for (const auto& [stored, tensor] : read_safetensors_tensors(path)) {
    const std::optional<std::string> name = name_in_model(stored, naming, is_multimodal);
    if (!name || tensors.emplace(*name, tensor).second) continue;
    throw DataError("{}: the tensor {} is stored twice; fetch the folder again", path.string(),
                    shown(stored));
  }
}

/// A tied matrix may be stored under either of its names, or both.
void merge_tied_head(ForeignModel& model) {
  const auto head = model.tensors.extract(head_name(model.naming));
  if (head.empty()) return;
  const std::string name = pieces_of(model.config, model.naming).front().name;
  const auto [embedding, is_new] = model.tensors.emplace(name, head.mapped());
  if (is_new || have_same_bytes(embedding->second.extent, head.mapped().extent)) return;
  throw DataError("{}: {} differs from {}; set tie_word_embeddings to false in its config.json",
                  model.path.string(), head.key(), name);
}

Json read_generation(const Path& folder, const Json& files, const Tokenizer& tokenizer) {
  const std::string path =
      folder / (entry_exists(folder / "generation_config.json") ? "generation_config.json" : "config.json");
  const Json given = object_at(files, "generation_config.json");
  for (const std::string& key : unfollowed_hf_generation_keys(given))
    console::warn("{}: dew does not follow {}, so its samples may differ from transformers'", path, key);
  Json section = from_hf_generation(given);

  Json ends =
      given.value("eos_token_id", object_at(files, "config.json").value("eos_token_id", Json::array()));
  for (const Json& id : ends.is_array() ? ends : Json::array({ends})) {
    // A small model often keeps its class's default id, which it can never produce.
    const bool is_known = id.is_number_integer() && id >= 0 && id < tokenizer.vocab_size();
    if (is_known && id != tokenizer.eos().value_or(kNoToken)) section["stop_ids"].push_back(id);
  }
  section["add_bos"] = hf_adds_bos(folder, files, tokenizer);
  read_generation_defaults(section, path, tokenizer.vocab_size());
  return section;
}

}  // namespace

bool hf_adds_bos(const Path& folder, const Json& files, const Tokenizer& tokenizer) {
  const std::vector<TokenId> opening = post_processor_tokens(tokenizer).before;
  if (opening.empty())
    return tokenizer.bos() &&
           object_at(files, "tokenizer_config.json").value("add_bos_token", Json()) == true;
  if (opening.size() == 1 && opening.front() == tokenizer.bos()) return true;
  throw DataError("{}: its tokenizer.json starts every text with {}, but dew adds only BOS{}",
                  folder.string(), shown(tokenizer.decode(opening, /*keep_special=*/true)),
                  opening.size() == 1 ? "; make that the bos_token in tokenizer_config.json" : "");
}

Tokenizer read_hf_tokenizer(const Path& file) {
  Tokenizer tokenizer = Tokenizer::load(file);
  // The small Gemma 3 models share the multimodal ones' tokenizer, but have no row for its last token.
  const auto last = static_cast<TokenId>(tokenizer.vocab_size() - 1);
  if (!tokenizer.vocabulary().is_named(last) ||
      tokenizer.vocabulary().name_of(last) != "<image_soft_token>" ||
      read_optional_object(file.parent_path() / "config.json").value("vocab_size", Json()) != last)
    return tokenizer;
  const std::string json = tokenizer.serialize();
  std::vector<std::string> others;
  JsonField::parse(json, file.string(), [&](const JsonField& top) {
    top["added_tokens"].for_each_element([&](const JsonField& token) {
      if (token["id"].integer(0, kMaxVocabSize) != last) others.push_back(token.text());
    });
  });
  const JsonMembers members = {{"added_tokens", fmt::format("[{}]", fmt::join(others, ","))}};
  return Tokenizer::parse(with_members(json, file.string(), members), file.string(),
                          tokenizer.marker_names());
}

std::set<Path> hf_weight_files(const Path& folder, const Json& config) {
  std::set<Path> files = listed_weight_files(folder, config);
  if (!entry_exists(folder / "adapter_config.json")) return files;
  throw DataError(
      "{}: holds both a model and a PEFT adapter, which transformers would apply to it; merge them with "
      "PEFT's merge_and_unload, or move adapter_config.json out to use the model alone",
      folder.string());
}

Tokenizer read_hf_folder_tokenizer(const Path& folder) {
  if (const std::optional<Path> file = find_tokenizer_file(folder)) return read_hf_tokenizer(*file);
  throw DataError(
      "{}: has no tokenizer.json, nor a vocab.txt, nor a vocab.json and a merges.txt; save the model's "
      "tokenizer "
      "there with transformers",
      folder.string());
}

ForeignModel read_hf_folder(const Path& folder, const Json& config) {
  if (encoder_of_hf_config(config) != nullptr) return read_hf_encoder(folder, config);
  DescribedModel described = read_hf_config(config, folder / "config.json");
  const std::set<Path> weights = hf_weight_files(folder, config);
  const Tokenizer tokenizer = read_hf_folder_tokenizer(folder);
  const Naming& naming = described.architecture->hf_names;
  const bool is_multimodal = config["model_type"] != described.architecture->name;
  ForeignTensors tensors;
  for (const Path& file : weights) add_tensors(file, naming, is_multimodal, tensors);

  Json kept = {{"files", read_hf_files(folder, config, tokenizer)}};
  if (is_multimodal) kept["multimodal"] = true;
  // sentence-transformers saves no head, and needs none. The embedding takes its place.
  if (!described.config.tie_embeddings && !tensors.contains(head_name(naming)) &&
      kept["files"].contains("modules.json")) {
    described.config.tie_embeddings = true;
    kept["has_head"] = false;
  }
  ForeignModel model =
      describe_published_model(folder, described, ExportFormat::hf,
                               read_generation(folder, kept["files"], tokenizer), tokenizer, kept);
  model.tensors = std::move(tensors);
  if (model.config.tie_embeddings) merge_tied_head(model);
  return model;
}

}  // namespace dew
