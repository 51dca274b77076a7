#include "tokenizer/formats/tokenizer_class.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "tokenizer/formats/bert_files.h"
#include "tokenizer/formats/json_string.h"
#include "tokenizer/formats/pre_tokenizer_reader.h"
#include "tokenizer/token_decoder.h"

namespace dew {
namespace {

constexpr const char* kSpaceMark = "\u2581";

struct TypeClass {
  std::string_view model_type;
  std::string_view name;
};

constexpr auto kDefaultClasses = std::to_array<TypeClass>(
    {{"gpt2", "GPT2Tokenizer"},          {"starcoder2", "GPT2Tokenizer"}, {"gpt_neox", "GPTNeoXTokenizer"},
     {"qwen2", "Qwen2Tokenizer"},        {"qwen3", "Qwen2Tokenizer"},     {"gemma", "GemmaTokenizer"},
     {"gemma2", "GemmaTokenizer"},       {"gemma3", "GemmaTokenizer"},    {"gemma3_text", "GemmaTokenizer"},
     {"bert", "BertTokenizer"},          {"convbert", "BertTokenizer"},   {"distilbert", "BertTokenizer"},
     {"electra", "BertTokenizer"},       {"ernie", "BertTokenizer"},      {"layoutlm", "BertTokenizer"},
     {"megatron-bert", "BertTokenizer"}, {"mobilebert", "BertTokenizer"}, {"nomic_bert", "BertTokenizer"},
     {"squeezebert", "BertTokenizer"},   {"mpnet", "MPNetTokenizer"}});

/// For these, AutoTokenizer takes the tokenizer.json as it is, whatever class is named.
constexpr auto kTypesWithNoClass =
    std::to_array<std::string_view>({"granite", "ministral", "mistral", "olmo2", "phi3"});

Json default_tokens(const std::string& name) {
  constexpr const char* kEnd = "<|endoftext|>";
  if (name == "GPT2Tokenizer" || name == "GPTNeoXTokenizer")
    return {{"unk_token", kEnd}, {"eos_token", kEnd}, {"bos_token", kEnd}};
  if (name == "Qwen2Tokenizer") return {{"unk_token", kEnd}, {"eos_token", kEnd}, {"pad_token", kEnd}};
  if (name == "LlamaTokenizer") return {{"unk_token", "<unk>"}, {"bos_token", "<s>"}, {"eos_token", "</s>"}};
  if (is_bert_class(name)) return bert_default_tokens(name);
  if (name != "GemmaTokenizer") return Json::object();
  return {{"unk_token", "<unk>"},
          {"bos_token", "<bos>"},
          {"eos_token", "<eos>"},
          {"pad_token", "<pad>"},
          {"mask_token", "<mask>"}};
}

JsonMembers byte_level_members(const JsonField& top, const Json& settings, std::string_view source) {
  const JsonField step = top["pre_tokenizer"];
  if (!step.is_object() || step["type"].string() != "ByteLevel") return {};
  const bool adds_space = settings.value("add_prefix_space", Json()) == true;
  if (adds_space == step["add_prefix_space"].boolean(true)) return {};
  return {{"pre_tokenizer", with_members(step.text(), source, {{"add_prefix_space", to_line(adds_space)}})}};
}

JsonMembers llama_members(const Json& settings) {
  const bool adds_space = settings.value("add_prefix_space", Json()) != false;
  const char* where = settings.value("legacy", Json()) == true ? "always" : "first";
  const Json metaspace = {{"type", "Metaspace"},
                          {"replacement", kSpaceMark},
                          {"prepend_scheme", adds_space ? where : "never"},
                          {"split", false}};
  return {{"normalizer", "null"},
          {"pre_tokenizer", to_line(metaspace)},
          {"decoder", TokenDecoder::sentencepiece(kSpaceMark, adds_space).json()}};
}

JsonMembers gemma_members() {
  const Json replace = {{"type", "Replace"}, {"pattern", {{"String", " "}}}, {"content", kSpaceMark}};
  return {{"normalizer", to_line(replace)},
          {"pre_tokenizer", "null"},
          {"decoder", TokenDecoder::sentencepiece(kSpaceMark, /*strips_prefix=*/false).json()}};
}

}  // namespace

std::string tokenizer_class(const Json& settings) {
  const Json given = settings.value("tokenizer_class", Json());
  std::string name = given.is_string() ? given.get<std::string>() : "";
  if (name.ends_with("Fast")) name.resize(name.size() - 4);
  return name;
}

void resolve_tokenizer_class(Json& settings, const Json& model, std::string_view tokenizer_json) {
  const Json given_type = model.value("model_type", Json());
  const std::string type = given_type.is_string() ? given_type.get<std::string>() : "";
  const auto* usual = std::ranges::find(kDefaultClasses, type, &TypeClass::model_type);
  const bool is_whole = tokenizer_json.find(R"("pre_tokenizer":)") != std::string_view::npos;
  if (is_whole && std::ranges::count(kTypesWithNoClass, type) > 0) {
    settings["tokenizer_class"] = "PreTrainedTokenizerFast";
  } else if (tokenizer_class(settings).empty() && !tokenizer_class(model).empty()) {
    settings["tokenizer_class"] = model["tokenizer_class"];
  } else if (tokenizer_class(settings).empty() && usual != kDefaultClasses.end()) {
    settings["tokenizer_class"] = usual->name;
  }
  const Json defaults = default_tokens(tokenizer_class(settings));
  for (const auto& role : defaults.items()) {
    const std::string quoted = json_string(role.value().get<std::string>());
    if (!settings.contains(role.key()) && tokenizer_json.find(quoted) != std::string_view::npos)
      settings[role.key()] = role.value();
  }
}

JsonMembers members_from_class(const JsonField& top, const Json& settings, std::string_view source) {
  const std::string name = tokenizer_class(settings);
  if (name == "GPT2Tokenizer" || name == "GPTNeoXTokenizer") return byte_level_members(top, settings, source);
  // Some byte-level models, such as DeepSeek's, name Llama's class by mistake.
  if ((name != "LlamaTokenizer" && name != "GemmaTokenizer") || has_step(top["pre_tokenizer"], "ByteLevel"))
    return {};
  JsonMembers members = name == "LlamaTokenizer" ? llama_members(settings) : gemma_members();
  const JsonField model = top["model"];
  if (!model["byte_fallback"].boolean(false) || !model["fuse_unk"].boolean(false))
    members["model"] = with_members(model.text(), source, {{"byte_fallback", "true"}, {"fuse_unk", "true"}});
  return members;
}

}  // namespace dew
