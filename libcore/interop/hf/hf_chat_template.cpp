#include "interop/hf/hf_chat_template.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "interop/gguf/gguf_header.h"
#include "interop/hf/hf_files.h"
#include "tokenizer/formats/tokenizer_reader.h"

namespace dew {

void add_token_variables(ChatTemplate& chat, const Json& files) {
  Json settings = object_at(files, "tokenizer_config.json");
  settings.update(object_at(settings, "extra_special_tokens"));
  for (const auto& [key, value] : settings.get_ref<const Json::object_t&>()) {
    const Json name = token_content(value);
    // BOS and EOS are always the tokenizer's.
    if (key.ends_with("_token") && key != "bos_token" && key != "eos_token" && key != "use_auth_token" &&
        name.is_string())
      chat.set_variable(key, name);
  }
}

HfChatTemplate hf_chat_template(const Json& files, const Path& source) {
  const char* file = files.contains("chat_template.jinja") ? "chat_template.jinja" : "tokenizer_config.json";
  const Path path = is_gguf(source) ? source : source / file;
  const JinjaSources templates = jinja_templates(files);
  try {
    if (templates.contains("default")) {
      ChatTemplate chat = ChatTemplate::from_jinja(templates);
      add_token_variables(chat, files);
      return {.chat = std::move(chat)};
    }
    const Json given = object_at(files, "tokenizer_config.json").value("chat_template", Json());
    if (templates.empty() && (given.empty() || given == "")) return {};
    throw DataError("it is neither text nor a list with one named default");
  } catch (const DataError& error) {
    return {.fault = fmt::format("{}: dew cannot take its chat template: {}", path.string(), error.what())};
  }
}

}  // namespace dew
