#include "interop/hf/hf_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "interop/hf/generation_defaults.h"
#include "tokenizer/formats/tokenizer_folder.h"

namespace dew {
namespace {

constexpr const char* kDefaultJinja = "chat_template.jinja";
constexpr const char* kProcessorJinja = "chat_template.json";
constexpr std::string_view kNamedJinjaFolder = "additional_chat_templates/";
constexpr int64_t kMaxKeptTextBytes = 2'000'000;

/// Older releases of transformers saved where each file was loaded from, and the hub's access token.
bool is_private_setting(const std::string& key, const Json& value) {
  return key.ends_with("name_or_path") || key.ends_with("_file") || key == "cache_dir" || key == "auto_map" ||
         key == "token" || key == "use_auth_token" ||
         (!key.ends_with("_token") && key != "chat_template" && value.is_string() &&
          value.get_ref<const std::string&>().starts_with('/'));
}

Json without_private_settings(const Json& given) {
  Json kept = Json::object();
  for (const auto& entry : given.items()) {
    if (!is_private_setting(entry.key(), entry.value())) kept[entry.key()] = entry.value();
  }
  return kept;
}

/// special_tokens_map.json has objects that tokenizer_config.json cannot hold. Their flags are in the
/// tokenizer.
void shorten_to_name(Json& token) {
  if (token.is_object() && token.contains("content") && !token.contains("__type"))
    token = Json(token["content"]);
}

Json kept_tokenizer_config(const Path& folder, const Tokenizer& tokenizer) {
  Json settings = without_private_settings(read_tokenizer_settings(folder, tokenizer.serialize()));
  settings.erase("added_tokens_decoder");  // they are in the tokenizer now
  for (const auto& entry : settings.items()) {
    if (entry.key().ends_with("_token")) shorten_to_name(entry.value());
    if (entry.key().ends_with("_special_tokens") && entry.value().is_structured())
      std::for_each(entry.value().begin(), entry.value().end(), shorten_to_name);
  }
  return settings;
}

/// The config files of sentence-transformers.
void add_sentence_files(const Path& folder, Json& files) {
  std::set<std::string> names = {"1_Pooling/config.json"};
  if (is_regular_file(folder / "modules.json")) {
    files["modules.json"] = read_json_file(folder / "modules.json");
    names.insert({"sentence_bert_config.json", "config_sentence_transformers.json"});
    for (const Json& module : files["modules.json"]) {
      const Json& path = member_of(module, "path");
      if (!path.is_string() || path == "") continue;
      const std::string name = path.get<std::string>();
      if (name.find('/') == std::string::npos && !name.starts_with('.')) names.insert(name + "/config.json");
    }
  } else if (is_regular_file(folder / *names.begin())) {
    names.insert("sentence_bert_config.json");
  }
  for (const std::string& name : names) {
    if (is_regular_file(folder / name))
      files[name] = without_private_settings(read_optional_object(folder / name));
  }
}

void add_jinja_files(const Path& folder, Json& files) {
  std::set<std::string> names = {kDefaultJinja};
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder / kNamedJinjaFolder, missing))
    names.insert(std::string(kNamedJinjaFolder) + entry.path().filename().string());
  for (const std::string& name : names) {
    if (is_jinja_file(name) && is_regular_file(folder / name))
      files[name] = read_file(folder / name, kMaxKeptTextBytes);
  }
  if (!jinja_templates(files).empty()) return;
  const Json of_processor = read_optional_object(folder / kProcessorJinja).value("chat_template", Json());
  if (of_processor.is_string()) files[kDefaultJinja] = of_processor;
}

bool has_template_as_imported(const ModelSource& source, const Json& config) {
  const Json section = config.value(kHfSection, Json());
  if (!section.is_object()) return false;
  const std::optional<ChatTemplate> imported = stored_chat_template(to_line(section), source.name());
  const std::optional<ChatTemplate> present = source.chat_template();
  if (present && (present->to_json().contains("variables") || present->thinks())) return false;
  return imported && present ? imported->agrees_with(*present, source.tokenizer()) : imported == present;
}

}  // namespace

Json read_hf_files(const Path& folder, const Json& config, const Tokenizer& tokenizer) {
  Json files = {{"config.json", Json::object()},
                {"tokenizer_config.json", kept_tokenizer_config(folder, tokenizer)}};
  for (const char* key : {"bos_token_id", "eos_token_id", "pad_token_id"}) {
    if (config.contains(key)) files["config.json"][key] = config[key];
  }
  const Path generation = folder / "generation_config.json";
  files["generation_config.json"] = exists(symlink_status(generation))
                                        ? without_private_settings(read_optional_object(generation))
                                        : generation_keys_of_hf_config(config);
  add_jinja_files(folder, files);
  add_sentence_files(folder, files);
  return files;
}

Json read_hf_template_files(const Path& folder) {
  Json files = {{"tokenizer_config.json", read_optional_object(folder / "tokenizer_config.json")}};
  add_jinja_files(folder, files);
  return files;
}

Json stored_hf_files(const Json& config) {
  return object_at(object_at(config, kHfSection), "files");
}

bool is_jinja_file(const std::string& name) {
  return name == kDefaultJinja || (name.starts_with(kNamedJinjaFolder) && name.ends_with(".jinja"));
}

std::map<std::string, std::string> jinja_templates(const Json& files) {
  std::map<std::string, std::string> templates;
  const auto add = [&](const Json& name, const Json& text) {
    if (name.is_string() && text.is_string() && text != "")
      templates.emplace(name.get<std::string>(), text.get<std::string>());
  };
  for (const auto& file : files.items()) {
    if (is_jinja_file(file.key()))
      add(file.key() == kDefaultJinja ? "default" : Path(file.key()).stem().string(), file.value());
  }
  if (!templates.empty()) return templates;  // files overrule the key
  const Json given = object_at(files, "tokenizer_config.json").value("chat_template", Json());
  add("default", given);
  if (!given.is_structured()) return templates;
  for (const auto& entry : given.items()) {
    if (given.is_object()) add(entry.key(), entry.value());
    if (entry.value().is_object())
      add(entry.value().value("name", Json()), entry.value().value("template", Json()));
  }
  return templates;
}

void erase_jinja_templates(Json& files) {
  for (auto file = files.begin(); file != files.end();) {
    if (file.key() == "tokenizer_config.json" && file->is_object()) file->erase("chat_template");
    file = is_jinja_file(file.key()) ? files.erase(file) : std::next(file);
  }
}

Json files_to_export(const ModelSource& source) {
  const Json config = parse_json(source.config(), source.name());
  Json files = stored_hf_files(config);
  if (!has_template_as_imported(source, config)) erase_jinja_templates(files);
  return files;
}

bool is_as_imported(const ModelSource& source) {
  const Json config = parse_json(source.config(), source.name());
  return !config.contains("train") && has_template_as_imported(source, config);
}

}  // namespace dew
