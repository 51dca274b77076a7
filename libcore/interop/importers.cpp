#include "interop/importers.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "interop/hf/hf_chat_template.h"
#include "interop/hf/hf_files.h"
#include "interop/model_section.h"

namespace dew {

void fit_vocab_size(Json& model, const Tokenizer& tokenizer, const std::string& source) {
  if (model["vocab_size"] < tokenizer.vocab_size()) {
    throw DataError("{}: vocab_size is {}, but the tokenizer has {} ids; they do not belong together", source,
                    to_line(model["vocab_size"]), tokenizer.vocab_size());
  }
  if (model["vocab_size"] == tokenizer.vocab_size()) model.erase("vocab_size");
}

ForeignModel describe_model(const Path& path, Json model, const Json& generation, const Tokenizer& tokenizer,
                            const std::optional<ChatTemplate>& chat) {
  const std::string source = is_directory(path) ? path / "config.json" : path;
  fit_vocab_size(model, tokenizer, source);
  Json whole = {{"model", model}, {"generation", generation}};
  if (chat) whole[kChatTemplateKey] = chat->to_json();
  const std::string config = to_line(whole);
  // Not inside the braces: GCC 12 destroys a nested aggregate twice if a later member's initialiser throws.
  const ModelConfig checked =
      stored_model_config(config, source + ", under dew's keys", {.vocab_size = tokenizer.vocab_size()});
  return {.path = path, .info = {.config = config, .codec = tokenizer}, .config = checked};
}

ForeignModel describe_published_model(const Path& path, const DescribedModel& described, ExportFormat format,
                                      const Json& generation, const Tokenizer& tokenizer, Json kept) {
  const std::optional<ChatTemplate> chat = hf_chat_template(kept["files"], path).chat;
  if (chat) kept[kChatTemplateKey] = chat->to_json();
  ForeignModel model = describe_model(path, model_section(described.config), generation, tokenizer, chat);
  const Architecture& architecture = *described.architecture;
  model.naming = format == ExportFormat::hf ? architecture.hf_names : architecture.gguf_names;
  keep_architecture({&architecture, model.config}, tokenizer, format, kept);
  Json whole = parse_json(model.info.config, path.string());
  whole[kHfSection] = kept;
  model.info.config = to_line(whole);
  return model;
}

}  // namespace dew
