#include "tokenizer/formats/bert_files.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <vector>

#include "base/console.h"
#include "base/error.h"
#include "base/printable.h"
#include "tokenizer/formats/json_string.h"
#include "tokenizer/formats/tokenizer_class.h"
#include "tokenizer/unicode/strip.h"
#include "tokenizer/unicode/unicode.h"

namespace dew {
namespace {

constexpr std::string_view kMpnetClass = "MPNetTokenizer";
constexpr auto kBertClasses = std::to_array<std::string_view>(
    {"BertTokenizer", "ConvBertTokenizer", "DistilBertTokenizer", "DPRContextEncoderTokenizer",
     "DPRQuestionEncoderTokenizer", "DPRReaderTokenizer", "ElectraTokenizer", "LayoutLMTokenizer",
     "LxmertTokenizer", "MobileBertTokenizer", kMpnetClass, "SqueezeBertTokenizer"});

/// The name of the token that has a role such as cls_token.
std::string name_in_role(const Json& settings, const char* role) {
  Json token = settings.value(role, Json());
  if (token.is_object()) token = Json(token.value("content", Json()));
  return token.is_string() ? token : bert_default_tokens(tokenizer_class(settings))[role];
}

Json bert_normalizer(const Json& settings, std::string_view source) {
  const auto flag = [&](const char* key, const Json& if_null) {
    const Json value = settings.value(key, Json());
    if (value.is_null() || value.is_boolean()) return value.is_null() ? if_null : value;
    throw DataError("{}: {} in the tokenizer_config.json beside it must be true or false", source, key);
  };
  return {{"type", "BertNormalizer"},
          {"clean_text", true},
          {"handle_chinese_chars", flag("tokenize_chinese_chars", true)},
          {"strip_accents", flag("strip_accents", nullptr)},
          {"lowercase", flag("do_lower_case", true)}};
}

Json bert_post_processor(const Json& settings, const Json& added_tokens, std::string_view source) {
  const auto token = [&](const char* role) {
    const std::string name = name_in_role(settings, role);
    for (const Json& added : added_tokens) {
      if (added["content"] == name) return Json::array({name, added["id"]});
    }
    throw DataError("{}: has no token {}; name the right one as {} in tokenizer_config.json", source,
                    shown(name), role);
  };
  const Json cls = token("cls_token");
  const Json sep = token("sep_token");
  if (tokenizer_class(settings) == kMpnetClass) {
    return {{"type", "RobertaProcessing"},
            {"sep", sep},
            {"cls", cls},
            {"trim_offsets", true},
            {"add_prefix_space", false}};
  }
  const auto element = [](const char* kind, const Json& id, int type_id) {
    return Json{{kind, {{"id", id}, {"type_id", type_id}}}};
  };
  const Json single = Json::array(
      {element("SpecialToken", cls[0], 0), element("Sequence", "A", 0), element("SpecialToken", sep[0], 0)});
  Json pair = single;
  pair.push_back(element("Sequence", "B", 1));
  pair.push_back(element("SpecialToken", sep[0], 1));
  Json specials = Json::object();
  for (const Json& each : {cls, sep}) {
    specials[each[0].get<std::string>()] = {
        {"id", each[0]}, {"ids", Json::array({each[1]})}, {"tokens", Json::array({each[0]})}};
  }
  return {{"type", "TemplateProcessing"}, {"single", single}, {"pair", pair}, {"special_tokens", specials}};
}

}  // namespace

bool is_bert_class(std::string_view name) {
  return std::ranges::count(kBertClasses, name) > 0;
}

Json bert_default_tokens(std::string_view name) {
  if (name == kMpnetClass) {
    return {{"bos_token", "<s>"},   {"eos_token", "</s>"}, {"unk_token", "[UNK]"},  {"sep_token", "</s>"},
            {"pad_token", "<pad>"}, {"cls_token", "<s>"},  {"mask_token", "<mask>"}};
  }
  return {{"unk_token", "[UNK]"},
          {"sep_token", "[SEP]"},
          {"pad_token", "[PAD]"},
          {"cls_token", "[CLS]"},
          {"mask_token", "[MASK]"}};
}

std::string vocab_txt_as_json(std::string_view content, std::string_view source) {
  std::vector<std::string_view> tokens;
  std::unordered_map<std::string_view, size_t> ids;  // a repeated token has its last line's
  while (!content.empty()) {
    const std::string_view line = content.substr(0, content.find('\n'));
    content.remove_prefix(std::min(content.size(), line.size() + 1));
    if (!is_utf8(line)) throw DataError("{}: line {} is not UTF-8", source, tokens.size() + 1);
    ids[before_lstrip(line)] = tokens.size();
    tokens.push_back(before_lstrip(line));
  }
  std::string vocab;
  for (size_t id = 0; id < tokens.size(); ++id) {
    if (ids[tokens[id]] == id)
      vocab += fmt::format("{}{}: {}", vocab.empty() ? "" : ", ", json_string(tokens[id]), id);
  }
  return fmt::format(R"({{"version": "1.0", "truncation": null, "padding": null, "added_tokens": [], )"
                     R"("model": {{"type": "WordPiece", "vocab": {{{}}}}}}})",
                     vocab);
}

JsonMembers bert_members(const JsonField& top, const Json& settings, const Json& added_tokens,
                         std::string_view source) {
  const JsonField model = top["model"];
  if (!settings.contains("do_lower_case") && !model["vocab"]["A"].is_null()) {
    console::warn(
        "{}: has capital letters, but text is lower-cased, as in transformers; for a cased model, put "
        "\"do_lower_case\": false in tokenizer_config.json",
        source);
  }
  return {{"normalizer", to_line(bert_normalizer(settings, source))},
          {"pre_tokenizer", R"({"type": "BertPreTokenizer"})"},
          {"post_processor", to_line(bert_post_processor(settings, added_tokens, source))},
          {"decoder", R"({"type": "WordPiece", "prefix": "##", "cleanup": true})"},
          {"model", with_members(model.text(), source,
                                 {{"type", R"("WordPiece")"},
                                  {"unk_token", json_string(name_in_role(settings, "unk_token"))},
                                  {"continuing_subword_prefix", R"("##")"},
                                  {"max_input_chars_per_word", "100"}})}};
}

}  // namespace dew
