#include "hub/selection.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/console.h"
#include "base/error.h"
#include "base/printable.h"
#include "hub/gguf_choice.h"
#include "interop/hf/hf_config.h"
#include "interop/hf/hf_files.h"

namespace dew::hub {
namespace {

constexpr const char* kWholeWeights = "model.safetensors";
constexpr const char* kWeightsIndex = "model.safetensors.index.json";
constexpr const char* kAdapterWeights = "adapter_model.safetensors";
constexpr const char* kAdapterConfig = "adapter_config.json";

/// Gathers the files that read_hf_folder() opens.
class FolderFiles {
 public:
  FolderFiles(const std::string& repository, const Listing& listing,
              FunctionRef<Json(const RemoteFile&)> read)
      : repository_(repository), listing_(listing), read_(read) {}

  /// Returns false, and adds nothing, where the repository has no such model.
  bool add_model() {
    const auto is_safetensors = [](const auto& entry) { return entry.first.ends_with(".safetensors"); };
    if (!has("config.json") || std::ranges::none_of(listing_, is_safetensors)) return false;
    const Json config = read("config.json");
    if (const Json& named = member_of(config, "transformers_weights"); named.is_string()) {
      const std::string name = named;
      name.ends_with(".safetensors.index.json") ? add_shards(listed(name, "config.json"))
                                                : add_weights(name, "config.json");
    } else if (has(kWholeWeights)) {
      add({kWholeWeights});
    } else if (has(kWeightsIndex)) {
      add_shards(kWeightsIndex);
    } else {
      return false;
    }
    // An adapter's config changes what the folder means, even where its weights cannot be read.
    add({"config.json", "preprocessor_config.json", kAdapterConfig});
    add_sentence_settings();
    warn_if_unsupported(config);
    return true;
  }

  bool add_adapter() {
    if (!has(kAdapterConfig) || !has(kAdapterWeights)) return false;
    add({kAdapterConfig, kAdapterWeights});
    return true;
  }

  void add_text_settings() {
    add({"generation_config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
         "added_tokens.json"});
    if (!has("tokenizer.json")) add({"vocab.json", "merges.txt", "vocab.txt", "tokenizer.model"});
    for (const auto& [name, file] : listing_) {
      if (is_jinja_file(name)) add({name});
    }
    if (!has("chat_template.jinja")) add({"chat_template.json"});
  }

  std::vector<RemoteFile> files() const {
    std::vector<RemoteFile> files;
    for (const std::string& name : names_) files.push_back(listing_.at(name));
    return files;
  }

 private:
  bool has(const std::string& name) const { return listing_.contains(name); }
  Json read(const std::string& name) const { return read_(listing_.at(name)); }

  void add(std::initializer_list<std::string> names) {
    for (const std::string& name : names) {
      if (has(name)) names_.insert(name);
    }
  }

  /// The listing's name for a file that `source` needs.
  std::string listed(const std::string& name, const std::string& source) const {
    std::string path = (Path(source).parent_path() / name).lexically_normal();
    if (has(path)) return path;
    throw DataError("{}/{}: names the file {}, which is not in the repository", repository_, source,
                    shown(name));
  }

  void add_weights(const std::string& name, const std::string& source) {
    if (!name.ends_with(".safetensors"))
      throw DataError("{}/{}: names the weights {}, which are not safetensors", repository_, source,
                      shown(name));
    add({listed(name, source)});
  }

  void add_shards(const std::string& index) {
    const Json places = object_at(read(index), "weight_map");
    if (places.empty() || !std::ranges::all_of(places, &Json::is_string))
      throw DataError("{}/{}: weight_map must hold the names of files", repository_, index);
    for (const Json& place : places) add_weights(place, index);
    add({index});
  }

  void add_sentence_settings() {
    add({"modules.json", "sentence_bert_config.json", "config_sentence_transformers.json",
         "1_Pooling/config.json"});
    if (!has("modules.json")) return;
    for (const Json& module : read("modules.json")) {
      const Json& path = member_of(module, "path");
      if (!path.is_string()) continue;
      const std::string folder = path.get<std::string>() + "/";
      add({folder + "config.json", folder + kWholeWeights});  // a Dense module has weights
    }
  }

  /// Not an error, since the tokenizer is of use alone, and a config can be edited.
  void warn_if_unsupported(const Json& config) const {
    const std::string source = repository_ + "/config.json";
    if (!config.is_object()) throw DataError("{}: must hold a JSON object", source);
    try {
      read_hf_config(config, source);
    } catch (const Error& error) {
      console::warn("dew will not open this model as it is: {}", error.what());
    }
  }

  const std::string& repository_;
  const Listing& listing_;
  FunctionRef<Json(const RemoteFile&)> read_;
  std::set<std::string> names_;
};

[[noreturn]] void throw_no_weights(const std::string& repository, const Listing& listing) {
  const auto has_any = [&](std::string_view ending) {
    return std::ranges::any_of(listing, [&](const auto& entry) { return entry.first.ends_with(ending); });
  };
  std::string_view advice = "it needs safetensors with a config.json, a PEFT adapter or a GGUF file";
  if (has_any(".safetensors")) {
    advice = "its safetensors are not a model.safetensors, or its shards, with a config.json at the top";
  } else if (has_any(".bin") || has_any(".pth") || has_any(".pt")) {
    advice =
        "it has only pickles; a conversion to safetensors may be at --revision refs/pr/N, or make one "
        "with transformers' save_pretrained";
  }
  throw DataError("{}: has no weights that dew reads; {}", repository, advice);
}

}  // namespace

Selection select_files(const std::string& repository, const Listing& listing,
                       const std::optional<std::string>& gguf, FunctionRef<Json(const RemoteFile&)> read) {
  if (!gguf) {
    FolderFiles folder(repository, listing, read);
    const bool has_model = folder.add_model();
    if (folder.add_adapter() || has_model) {
      folder.add_text_settings();
      return {.files = folder.files()};
    }
  }
  const std::vector<RemoteFile> parts = choose_gguf(repository, listing, gguf);
  if (parts.empty()) throw_no_weights(repository, listing);
  return {.files = parts, .model = parts.front().name};
}

}  // namespace dew::hub
