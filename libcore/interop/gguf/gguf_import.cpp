#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "interop/gguf/gguf_config.h"
#include "interop/gguf/gguf_file.h"
#include "interop/gguf/gguf_tokenizer.h"
#include "interop/hf/generation_defaults.h"
#include "interop/hf/hf_chat_template.h"
#include "interop/importers.h"
#include "interop/quantised_base.h"
#include "tokenizer/formats/post_processor.h"

namespace dew {
namespace {

/// llama.cpp stops at these tokens by their names, so its converter often records no id for them.
constexpr auto kTurnEndNames =
    std::to_array<std::string_view>({"<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>",
                                     "<|endoftext|>", "<|end_of_text|>"});

std::optional<TokenId> gguf_token_id(const GgufFile& file, std::string_view role,
                                     const Tokenizer& tokenizer) {
  const int64_t id = file.find<int64_t>(fmt::format("tokenizer.ggml.{}_token_id", role)).value_or(kNoToken);
  return id >= 0 && id < tokenizer.vocab_size() ? std::optional(static_cast<TokenId>(id)) : std::nullopt;
}

/// Besides EOS.
std::vector<TokenId> gguf_stop_ids(const GgufFile& file, const Tokenizer& tokenizer) {
  std::vector<TokenId> ids;
  const auto add = [&](std::optional<TokenId> id) {
    if (id && id != tokenizer.eos() && std::ranges::count(ids, *id) == 0) ids.push_back(*id);
  };
  for (const char* role : {"eot", "eom"}) add(gguf_token_id(file, role, tokenizer));
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  for (const std::vector<TokenId>* named : {&vocabulary.specials, &vocabulary.added}) {
    for (const TokenId id : *named) {
      if (std::ranges::count(kTurnEndNames, vocabulary.name_of(id)) > 0) add(id);
    }
  }
  return ids;
}

Json gguf_generation(const GgufFile& file, const Tokenizer& tokenizer) {
  Json section = Json::object();
  const auto copy = [&](const char* key, const std::string& name) {
    if (const auto value = file.find<double>("general.sampling." + name))
      section[key] = shortest(static_cast<float>(std::max(*value, 0.0)));
  };
  copy("temperature", "temp");
  if (const auto count = file.find<int64_t>("general.sampling.top_k"))
    section["top_k"] = std::max<int64_t>(*count, 0);
  copy("top_p", "top_p");
  copy("min_p", "min_p");
  copy("repetition_penalty", "penalty_repeat");
  if (const std::vector<TokenId> ids = gguf_stop_ids(file, tokenizer); !ids.empty())
    section["stop_ids"] = ids;
  section["add_bos"] = tokenizer.bos() && file.find<bool>("tokenizer.ggml.add_bos_token")
                                              .value_or(!post_processor_tokens(tokenizer).before.empty());
  read_generation_defaults(section, file.path().string() + ", under dew's keys", tokenizer.vocab_size());
  return section;
}

Json gguf_tokenizer_config(const GgufFile& file, const Tokenizer& tokenizer) {
  Json config = {{"clean_up_tokenization_spaces", false}};
  for (const auto& [key, role] : {std::pair("pad_token", "padding"), std::pair("unk_token", "unknown")}) {
    const std::optional<TokenId> id = gguf_token_id(file, role, tokenizer);
    if (id && tokenizer.vocabulary().is_named(*id)) config[key] = tokenizer.vocabulary().name_of(*id);
  }
  const std::string key = "tokenizer.chat_template";
  Json templates = Json::array();
  if (file.has(key)) templates.push_back({{"name", "default"}, {"template", file.get<std::string>(key)}});
  for (const std::string& named : file.keys()) {
    if (named.starts_with(key + "."))
      templates.push_back(
          {{"name", named.substr(key.size() + 1)}, {"template", file.get<std::string>(named)}});
  }
  if (!templates.empty())
    config["chat_template"] = templates.size() == 1 && file.has(key) ? templates[0]["template"] : templates;
  return config;
}

/// The settings files of the equivalent Hugging Face folder, which is how a checkpoint keeps them.
Json gguf_as_hf_files(const GgufFile& file, const Architecture& architecture, const Tokenizer& tokenizer,
                      const Json& generation) {
  Json ids = Json::object();
  Json ends = generation.value("stop_ids", Json::array());
  if (const auto bos = tokenizer.bos()) ids["bos_token_id"] = *bos;
  if (const auto eos = tokenizer.eos()) ends.insert(ends.begin(), *eos);
  if (!ends.empty()) ids["eos_token_id"] = ends.size() == 1 ? ends.front() : ends;
  Json files = {{"config.json", ids},
                {"tokenizer_config.json", gguf_tokenizer_config(file, tokenizer)},
                {"generation_config.json", to_hf_generation(generation)}};
  files["generation_config.json"].update(ids);

  constexpr std::array kPoolings = {"mean_tokens", "cls_token", "lasttoken"};  // llama.cpp counts them from 1
  const int64_t pooling =
      file.find<int64_t>(fmt::format("{}.pooling_type", architecture.gguf_name)).value_or(0);
  for (int64_t index = 0; index < std::ssize(kPoolings) && pooling > 0 && pooling <= std::ssize(kPoolings);
       ++index)
    files["1_Pooling/config.json"][fmt::format("pooling_mode_{}", kPoolings[index])] = index + 1 == pooling;
  return files;
}

}  // namespace

ForeignModel read_gguf_model(const Path& path) {
  const GgufFile file(path);
  const DescribedModel described = read_gguf_config(file);
  const Tokenizer tokenizer = read_gguf_tokenizer(file);
  const Json generation = gguf_generation(file, tokenizer);
  Json kept = {{"files", gguf_as_hf_files(file, *described.architecture, tokenizer, generation)}};
  int bits = bits_of(Encoding::f32);
  for (const auto& [name, tensor] : file.tensors())
    bits = std::min(bits, bits_of(tensor.encoding.value_or(Encoding::f32)));
  if (bits <= bits_of(Encoding::q8_0)) kept[kQuantisedBitsKey] = bits;
  ForeignModel model =
      describe_published_model(file.path(), described, ExportFormat::gguf, generation, tokenizer, kept);
  model.tensors = file.tensors();
  std::erase_if(model.tensors, [](const auto& entry) { return is_rope_tensor(entry.first); });
  return model;
}

}  // namespace dew
