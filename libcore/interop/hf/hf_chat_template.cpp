#include "interop/hf/hf_chat_template.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "chat/jinja_template.h"
#include "interop/gguf/gguf_header.h"
#include "interop/hf/hf_files.h"
#include "tokenizer/formats/tokenizer_reader.h"

namespace dew {

HfChatTemplate infer_hf_chat_template(const Json& files, const Tokenizer& tokenizer, const Path& source) {
  const char* file = files.contains("chat_template.jinja") ? "chat_template.jinja" : "tokenizer_config.json";
  const Path path = is_gguf(source) ? source : source / file;
  const std::map<std::string, std::string> templates = jinja_templates(files);
  try {
    if (const auto jinja = templates.find("default"); jinja != templates.end())
      return {.chat = from_jinja(without_byte_order_mark(jinja->second), tokenizer)};
    const Json given = hf_file(files, "tokenizer_config.json").value("chat_template", Json());
    if (templates.empty() && (given.empty() || given == "")) return {};
    throw DataError("it is neither text nor a list with one named default");
  } catch (const DataError& error) {
    return {.fault = fmt::format("{}: dew cannot take its chat template: {}", path.string(), error.what())};
  }
}

HfChatTemplate read_hf_chat_template(const Path& folder, const Tokenizer& tokenizer) {
  return infer_hf_chat_template(read_hf_template_files(folder), tokenizer, folder);
}

}  // namespace dew
