#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "interop/exporters.h"
#include "interop/hf/hf_files.h"
#include "tokenizer/formats/json_field.h"
#include "tokenizer/formats/post_processor.h"
#include "tokenizer/formats/pre_tokenizer_reader.h"
#include "tokenizer/formats/tokenizer_class.h"

namespace dew {
namespace {

/// Under a model family's tokenizer class, transformers replaces the file's pattern with that family's.
bool class_keeps_ids(const std::string& name, const Vocabulary& vocabulary) {
  if (name == "PreTrainedTokenizer" || name == "TokenizersBackend") return true;
  const std::optional<Pattern> pattern = pattern_between_names(vocabulary);
  if (vocabulary.ignore_merges) return false;
  return vocabulary.normalizer.is_nfc() ? name == "Qwen2Tokenizer" && pattern == Pattern::qwen2
                                        : name == "GPT2Tokenizer" && pattern == Pattern::gpt2;
}

Json token_name(const Tokenizer& tokenizer, std::optional<TokenId> id) {
  return id ? Json(tokenizer.token_bytes(*id)) : Json();
}

Json own_tokenizer_config(const Tokenizer& tokenizer) {
  Json config = {{"clean_up_tokenization_spaces", false},
                 {"bos_token", nullptr},
                 {"eos_token", nullptr},
                 {"pad_token", token_name(tokenizer, tokenizer.eos())}};  // batches need one
  for (const TokenId id : tokenizer.vocabulary().specials) {
    if (tokenizer.token_bytes(id) == "<pad>") config["pad_token"] = "<pad>";
  }
  return config;
}

Json template_setting(const JinjaSources& sources) {
  if (sources.size() == 1) return sources.begin()->second;
  Json list = Json::array();
  for (const auto& [name, jinja] : sources) list.push_back({{"name", name}, {"template", jinja}});
  return list;
}

Json tokenizer_config(const ModelSource& source, const Json& files) {
  const Tokenizer& tokenizer = source.tokenizer();
  Json config = files.empty() ? own_tokenizer_config(tokenizer) : hf_file(files, "tokenizer_config.json");
  if (!class_keeps_ids(tokenizer_class(config), tokenizer.vocabulary()))
    config["tokenizer_class"] = "PreTrainedTokenizerFast";
  config.emplace("model_max_length", source.model_config().context);
  // transformers 4's generic class would add token_type_ids, which generate() refuses.
  if (tokenizer_class(config) == "PreTrainedTokenizer")
    config.emplace("model_input_names", Json::array({"input_ids", "attention_mask"}));
  for (const auto& [key, id] :
       {std::pair("bos_token", tokenizer.bos()), std::pair("eos_token", tokenizer.eos())}) {
    const Json given = config.value(key, Json());
    const Json name = token_name(tokenizer, id);
    if ((given.is_object() ? given.value("content", Json()) : given) != name) config[key] = name;
  }
  if (const auto chat = source.chat_template(); chat && jinja_templates(files).empty())
    config["chat_template"] = template_setting(chat->to_jinja());
  return config;
}

/// The post-processor adds BOS only if dew does. Appended tokens are kept only for an imported model.
std::string tokenizer_file(const ModelSource& source, bool came_with_model) {
  const Tokenizer& tokenizer = source.tokenizer();
  const PostProcessorTokens given = post_processor_tokens(tokenizer);
  PostProcessorTokens wanted;
  if (const auto bos = tokenizer.bos(); bos && source.generation().add_bos == true) wanted.before = {*bos};
  if (came_with_model) wanted.after = given.after;
  if (wanted.before == given.before && wanted.after == given.after) return tokenizer.serialize();
  return with_members(tokenizer.serialize(), source.name(),
                      {{"post_processor", write_post_processor(wanted, tokenizer.vocabulary())}});
}

}  // namespace

ExportedFiles hf_tokenizer_files(const ModelSource& source) {
  if (source.tokenizer().vocabulary().word_level) {
    throw DataError("{}: cannot be exported for transformers: its tokenizer is word-level", source.name());
  }
  const Json kept = files_to_export(source);
  ExportedFiles files = {{"tokenizer.json", tokenizer_file(source, !kept.empty())},
                         {"tokenizer_config.json", to_document(tokenizer_config(source, kept))}};
  for (const auto& file : kept.items()) {
    if (is_jinja_file(file.key()) && file.value().is_string())
      files[file.key()] = file.value().get<std::string>();
  }
  return files;
}

}  // namespace dew
