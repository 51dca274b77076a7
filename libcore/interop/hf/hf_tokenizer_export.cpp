#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "interop/exporters.h"
#include "interop/hf/hf_files.h"
#include "tokenizer/formats/bert_files.h"
#include "tokenizer/formats/json_field.h"
#include "tokenizer/formats/post_processor.h"
#include "tokenizer/formats/pre_tokenizer_reader.h"
#include "tokenizer/formats/tokenizer_class.h"
#include "tokenizer/formats/tokenizer_reader.h"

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

bool is_classifier(const ModelSource& source) {
  return object_at(parse_json(source.config(), source.name()), "objective").value("kind", Json()) ==
         "supervised";
}

/// BOS only if dew adds it. Appended tokens are kept only for an imported model. A model of whole texts ends
/// each with EOS, and a classifier with nothing else.
PostProcessorTokens tokens_around_text(const ModelSource& source, bool came_with_model) {
  const Tokenizer& tokenizer = source.tokenizer();
  const ItemSchema* items = source.checkpoint().info().codec.find_items();
  PostProcessorTokens around;
  if (const auto bos = tokenizer.bos(); bos && source.generation().add_bos == true) around.before = {*bos};
  if (items == nullptr ? came_with_model : !is_classifier(source))
    around.after = post_processor_tokens(tokenizer).after;
  if (const auto eos = tokenizer.eos();
      eos && items != nullptr && std::ranges::count(around.after, *eos) == 0)
    around.after.push_back(*eos);
  return around;
}

/// Texts are padded and cut as dew does it, and no chat template comes between them and the model.
void fit_to_whole_texts(const ModelSource& source, const ItemSchema& items, Json& config) {
  if (config.value("pad_token", Json()).is_null())
    config["pad_token"] = own_tokenizer_config(source.tokenizer())["pad_token"];
  if (config.contains("padding_side")) config["padding_side"] = "right";
  for (const char* key : {"chat_template", "add_bos_token", "add_eos_token"}) config.erase(key);
  if (!is_classifier(source)) return;
  config["model_max_length"] = items.text_length;
  config.erase("truncation_side");
}

Json tokenizer_config(const ModelSource& source, const Json& files, bool keeps_post_processor) {
  const Tokenizer& tokenizer = source.tokenizer();
  const ItemSchema* items = source.checkpoint().info().codec.find_items();
  Json config = files.empty() ? own_tokenizer_config(tokenizer) : object_at(files, "tokenizer_config.json");
  const std::string name = tokenizer_class(config);
  // BERT's class builds the pipeline that dew has read from these same settings.
  const bool stays_bert = is_bert_class(name) && keeps_post_processor;
  if (!stays_bert && (!class_keeps_ids(name, tokenizer.vocabulary()) || items != nullptr))
    config["tokenizer_class"] = "PreTrainedTokenizerFast";
  config.emplace("model_max_length", source.model_config().context);
  // transformers 4's generic class would add token_type_ids, which generate() refuses.
  if (tokenizer_class(config) == "PreTrainedTokenizer")
    config.emplace("model_input_names", Json::array({"input_ids", "attention_mask"}));
  for (const auto& [key, id] :
       {std::pair("bos_token", tokenizer.bos()), std::pair("eos_token", tokenizer.eos())}) {
    const Json given = config.value(key, Json());
    const Json token = token_name(tokenizer, id);
    if (stays_bert && items != nullptr) continue;  // they are its cls_token and sep_token
    if (token_content(given) != token) config[key] = token;
  }
  if (const auto chat = source.chat_template(); chat && jinja_templates(files).empty())
    config["chat_template"] = template_setting(chat->to_jinja());
  if (items != nullptr) fit_to_whole_texts(source, *items, config);
  return config;
}

}  // namespace

ExportedFiles hf_tokenizer_files(const ModelSource& source) {
  if (source.tokenizer().vocabulary().word_level) {
    throw DataError("{}: cannot be exported for transformers: its tokenizer is word-level", source.name());
  }
  const Tokenizer& tokenizer = source.tokenizer();
  const Json kept = files_to_export(source);
  const PostProcessorTokens given = post_processor_tokens(tokenizer);
  const PostProcessorTokens wanted = tokens_around_text(source, !kept.empty());
  const bool is_same = wanted.before == given.before && wanted.after == given.after;
  ExportedFiles files = {{"tokenizer.json", tokenizer.serialize()},
                         {"tokenizer_config.json", to_document(tokenizer_config(source, kept, is_same))}};
  if (!is_same) {
    files["tokenizer.json"] =
        with_members(tokenizer.serialize(), source.name(),
                     {{"post_processor", write_post_processor(wanted, tokenizer.vocabulary())}});
  }
  if (source.checkpoint().info().codec.find_items() != nullptr) return files;
  for (const auto& file : kept.items()) {
    if (is_jinja_file(file.key()) && file.value().is_string())
      files[file.key()] = file.value().get<std::string>();
  }
  return files;
}

}  // namespace dew
