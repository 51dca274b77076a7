#include "interop/hf/sentence_settings.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/printable.h"
#include "interop/hf/hf_files.h"

namespace dew {
namespace {

struct PoolingName {
  Pooling pooling;
  std::string_view mode;  // as the value of pooling_mode
  const char* flag;       // as older releases write it
};

/// In the order in which the flags' results are concatenated.
constexpr auto kPoolingNames = std::to_array<PoolingName>({
    {Pooling::first, "cls", "pooling_mode_cls_token"},
    {Pooling::max, "max", "pooling_mode_max_tokens"},
    {Pooling::mean, "mean", "pooling_mode_mean_tokens"},
    {Pooling::mean_sqrt_length, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {Pooling::weighted_mean, "weightedmean", "pooling_mode_weightedmean_tokens"},
    {Pooling::last, "lasttoken", "pooling_mode_lasttoken"},
});

std::vector<Pooling> read_poolings(const Json& config, const std::string& source) {
  std::vector<Pooling> poolings;
  for (const Json& mode : config.value("pooling_mode", Json())) {  // a lone name iterates as itself
    const std::string name = mode.is_string() ? mode.get<std::string>() : to_line(mode);
    const auto* found = std::ranges::find(kPoolingNames, name, &PoolingName::mode);
    if (found == kPoolingNames.end())
      throw DataError("{}: pooling_mode is {}, which dew does not know", source, shown(name));
    poolings.push_back(found->pooling);
  }
  if (!poolings.empty()) return poolings;
  for (const PoolingName& name : kPoolingNames) {
    if (config.value(name.flag, Json()) == true) poolings.push_back(name.pooling);
  }
  if (poolings.empty()) poolings.push_back(Pooling::mean);
  return poolings;
}

std::optional<int64_t> positive_count(const Json& config, const char* key) {
  const Json value = config.value(key, Json());
  return value.is_number_integer() && value.get<int64_t>() > 0 ? std::optional(value.get<int64_t>())
                                                               : std::nullopt;
}

Json pooling_config(const SentenceSettings& settings, int64_t width) {
  Json config = {{"word_embedding_dimension", width}};
  std::vector<Pooling> flagged;
  for (const PoolingName& name : kPoolingNames) {
    const bool is_used = std::ranges::count(settings.poolings, name.pooling) > 0;
    config[name.flag] = is_used;
    if (is_used) flagged.push_back(name.pooling);
  }
  if (flagged != settings.poolings) {
    config = {{"embedding_dimension", width}};  // only the newer form has an order
    for (const Pooling pooling : settings.poolings)
      config["pooling_mode"].push_back(
          std::ranges::find(kPoolingNames, pooling, &PoolingName::pooling)->mode);
  }
  config["include_prompt"] = settings.pools_prompt;
  return config;
}

Json prompt_config(const SentenceSettings& settings, Json config) {
  config["prompts"] = settings.prompts;
  if (settings.prompt.empty()) {
    config["default_prompt_name"] = nullptr;
  } else if (string_at(config["prompts"], string_at(config, "default_prompt_name")) != settings.prompt) {
    config["default_prompt_name"] = "default";
    config["prompts"]["default"] = settings.prompt;
  }
  config.erase("truncate_dim");
  if (settings.dimensions) config["truncate_dim"] = *settings.dimensions;
  return config;
}

}  // namespace

Pooling pooling_named(std::string_view word) {
  return word == "first" ? Pooling::first : word == "last" ? Pooling::last : Pooling::mean;
}

std::optional<SentenceSettings> read_sentence_settings(const Json& files, const std::string& model) {
  SentenceSettings settings;
  std::string pooling_file = "1_Pooling/config.json";
  for (const Json& module : files.value("modules.json", Json())) {
    const std::string type = string_at(module, "type");
    if (type.ends_with(".Pooling")) {
      pooling_file = string_at(module, "path") + "/config.json";
      if (files.contains(pooling_file)) continue;
      settings.unsupported = fmt::format("the pooling in {}, which was not downloaded", shown(pooling_file));
    } else if (type.ends_with(".Normalize")) {
      settings.normalize = true;
    } else if (!type.ends_with(".Transformer") && !type.ends_with(".Dropout")) {
      settings.unsupported = fmt::format("the module {} of modules.json", shown(type));
    }
  }
  if (!files.contains(pooling_file) && settings.unsupported.empty()) return std::nullopt;
  const Json pooling = object_at(files, pooling_file);
  settings.poolings = read_poolings(pooling, model + ": " + pooling_file);
  settings.pools_prompt = pooling.value("include_prompt", Json()) != false;

  const Json transformer = object_at(files, "sentence_bert_config.json");
  const Json tokenizer = object_at(files, "tokenizer_config.json");
  if (transformer.value("do_lower_case", Json()) == true)
    settings.unsupported = "do_lower_case of sentence_bert_config.json";
  settings.max_tokens = positive_count(transformer, "max_seq_length");
  if (!settings.max_tokens) settings.max_tokens = positive_count(tokenizer, "model_max_length");
  settings.keeps_end = string_at(tokenizer, "truncation_side") == "left";

  const Json whole = object_at(files, "config_sentence_transformers.json");
  settings.prompt = string_at(object_at(whole, "prompts"), string_at(whole, "default_prompt_name"));
  const Json prompts = object_at(whole, "prompts");
  for (const auto& entry : prompts.items()) settings.prompts[entry.key()] = string_at(prompts, entry.key());
  settings.dimensions = positive_count(whole, "truncate_dim");
  return settings;
}

std::optional<SentenceSettings> sentence_settings_of(const Json& config, const std::string& model) {
  std::optional<SentenceSettings> published = read_sentence_settings(stored_hf_files(config), model);
  const Json objective = object_at(config, "objective");
  if (string_at(objective, "kind") != "contrastive") return published;
  SentenceSettings settings = published.value_or(SentenceSettings{});
  settings.poolings = {pooling_named(string_at(objective, "pooling"))};
  settings.max_tokens = positive_count(objective, "max_tokens");
  settings.keeps_end = false;
  settings.normalize = true;
  settings.prompt = string_at(objective, "prompt");
  settings.pools_prompt =
      settings.prompt.empty() ? settings.pools_prompt : objective.value("pools_prompt", Json()) != false;
  settings.dimensions.reset();
  settings.unsupported.clear();
  return settings;
}

SentenceSettings exported_sentence_settings(const Json& config, const std::string& model, int64_t context) {
  SentenceSettings settings =
      sentence_settings_of(config, model).value_or(SentenceSettings{.poolings = {Pooling::mean}});
  if (!settings.unsupported.empty()) {
    throw DataError("{}: cannot be exported: its vectors need {}, and dew cannot apply that", model,
                    settings.unsupported);
  }
  settings.max_tokens = std::min(context, settings.max_tokens.value_or(context));
  return settings;
}

Json write_sentence_settings(const SentenceSettings& settings, int64_t width, const Json& kept) {
  Json modules = Json::array();
  const auto add_module = [&](const char* type, const char* path) {
    modules.push_back({{"idx", modules.size()},
                       {"name", std::to_string(modules.size())},
                       {"path", path},
                       {"type", fmt::format("sentence_transformers.models.{}", type)}});
  };
  add_module("Transformer", "");
  add_module("Pooling", "1_Pooling");
  if (settings.normalize) add_module("Normalize", "2_Normalize");
  Json files = {{"modules.json", modules}};
  files["1_Pooling/config.json"] = pooling_config(settings, width);
  files["sentence_bert_config.json"] = {{"do_lower_case", false}};
  if (settings.max_tokens) files["sentence_bert_config.json"]["max_seq_length"] = *settings.max_tokens;
  constexpr auto kWhole = "config_sentence_transformers.json";
  files[kWhole] = prompt_config(settings, object_at(kept, kWhole));
  return files;
}

}  // namespace dew
