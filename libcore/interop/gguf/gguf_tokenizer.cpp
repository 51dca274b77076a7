#include "interop/gguf/gguf_tokenizer.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "chat/chat_encoder.h"
#include "interop/gguf/gguf_vocabulary_export.h"
#include "interop/hf/hf_files.h"
#include "interop/hf/sentence_settings.h"
#include "tokenizer/formats/post_processor.h"
#include "tokenizer/formats/tokenizer_reader.h"

namespace dew {
namespace {

void add_chat_templates(const ModelSource& source, const Json& files, GgufHeader& header) {
  std::map<std::string, std::string> templates = jinja_templates(files);
  if (const auto chat = source.chat_template(); chat && templates.empty()) templates = chat->to_jinja();
  std::vector<std::string> names;
  for (const auto& [name, jinja] : templates) {
    if (name != "default") names.push_back(name);
    header.add_text(name == "default" ? "tokenizer.chat_template" : "tokenizer.chat_template." + name, jinja);
  }
  if (!names.empty()) header.add_texts("tokenizer.chat_templates", names);
}

void add_role_ids(const Vocabulary& vocabulary, const Json& files, GgufHeader& header) {
  const Json settings = object_at(files, "tokenizer_config.json");
  for (const auto& [role, key] : {std::pair("pad_token", "padding"), std::pair("unk_token", "unknown")}) {
    const Json given = settings.value(role, Json());
    const Json name = token_content(given);
    for (TokenId id = 0; id < std::ssize(vocabulary.tokens); ++id) {
      if (vocabulary.is_named(id) && name == vocabulary.name_of(id))
        header.add_count(fmt::format("tokenizer.ggml.{}_token_id", key), id);
    }
  }
}

void add_markers(const ModelSource& source, const Json& files, GgufHeader& header) {
  const Tokenizer& tokenizer = source.tokenizer();
  std::optional<ChatEncoder> chat;
  if (const auto stored = source.chat_template()) chat.emplace(*stored, tokenizer, source.name());
  std::vector<TokenId> ends = source.end_ids();
  // llama.cpp can append only EOS, and then refuses to generate, so this is for embedding models alone.
  if (const std::vector<TokenId> appended = post_processor_tokens(tokenizer).after;
      appended.size() == 1 && read_sentence_settings(files, source.name())) {
    std::erase(ends, appended.front());
    ends.insert(ends.begin(), appended.front());
    header.add_flag("tokenizer.ggml.add_eos_token", true);
  }
  if (chat && !ends.empty()) {  // the second id is the end of a turn, even if that is EOS
    const TokenId turn_end = chat->end_of_turn().value_or(ends.front());
    ends.erase(std::remove(ends.begin() + 1, ends.end(), turn_end), ends.end());
    ends.insert(ends.begin() + 1, turn_end);
  }
  constexpr std::array kEndKeys = {"eos", "eot", "eom"};
  for (size_t index = 0; index < std::min(ends.size(), kEndKeys.size()); ++index) {
    header.add_count(fmt::format("tokenizer.ggml.{}_token_id", kEndKeys[index]), ends[index]);
  }
  if (ends.size() > kEndKeys.size()) {
    console::warn("{}: GGUF holds only the first {} of its stop ids", source.name(), kEndKeys.size());
  }
  if (ends.empty()) {
    console::warn("{}: has no EOS, so llama.cpp will stop at id 11 unless it is given --ignore-eos",
                  source.name());
  }
  // llama.cpp starts an empty prompt with BOS, where dew uses EOS.
  if (const TokenId bos = tokenizer.bos().value_or(ends.empty() ? kNoToken : ends.front()); bos != kNoToken) {
    header.add_count("tokenizer.ggml.bos_token_id", bos);
  }
  // llama.cpp obeys this in conversations too, and then drops the BOS that the template writes.
  header.add_flag("tokenizer.ggml.add_bos_token",
                  chat ? chat->starts_with_bos() : source.generation().add_bos.value_or(false));
}

}  // namespace

void add_gguf_tokenizer(const ModelSource& source, GgufHeader& header) {
  const Vocabulary& vocabulary = source.tokenizer().vocabulary();
  add_gguf_vocabulary(source, header);
  const Json files = files_to_export(source);
  add_markers(source, files, header);
  add_role_ids(vocabulary, files, header);
  add_chat_templates(source, files, header);
}

}  // namespace dew
