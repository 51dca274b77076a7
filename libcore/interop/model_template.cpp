#include "interop/model_template.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "checkpoint/run_folder.h"
#include "data/dataset.h"
#include "data/text/manifest.h"
#include "interop/hf/hf_chat_template.h"
#include "interop/hf/hf_files.h"
#include "interop/hf/sentence_settings.h"
#include "interop/model_folder.h"
#include "tokenizer/formats/tokenizer_folder.h"

namespace dew {
namespace {

std::string template_remedy() {
  return fmt::format("give --template with a Jinja or JSON file, or one of {}",
                     fmt::join(FrameTemplate::kBuiltIn, ", "));
}

/// The tokenizer.json that a TOK or MODEL argument means, if it means one with settings beside it.
std::optional<Path> hf_tokenizer_file(const std::string& model) {
  return is_folder_tokenizer(model) ? std::optional<Path>(model) : folder_tokenizer_file(model);
}

ChatTemplate named_template(const std::string& flag, const std::string& model) {
  ChatTemplate chat = ChatTemplate::load(flag);
  if (const std::optional<Path> tokenizer = chat.is_jinja() ? hf_tokenizer_file(model) : std::nullopt)
    add_token_variables(chat, read_hf_template_files(tokenizer->parent_path()));
  return chat;
}

}  // namespace

ChatTemplate choose_chat_template(const std::optional<std::string>& flag, const std::string& model) {
  if (flag) return named_template(*flag, model);
  HfChatTemplate own;
  if (has_manifest(model)) {  // first, as a dataset also has a tokenizer.json
    if (const auto stored = Dataset::open(model)->chat_template())
      own.chat = ChatTemplate::parse(*stored, model);
  } else if (const std::optional<Path> tokenizer = hf_tokenizer_file(model)) {
    own = hf_chat_template(read_hf_template_files(tokenizer->parent_path()), tokenizer->parent_path());
  } else if (names_model(model)) {
    const Checkpoint checkpoint = open_model(model);
    own.chat = stored_chat_template(checkpoint.info().config, model);
    const Json files = stored_hf_files(parse_json(checkpoint.info().config, model));
    if (!own.chat) own = hf_chat_template(files, model);
  }
  if (own.chat) return *std::move(own.chat);
  throw UsageError("{}; {}", own.fault.empty() ? model + ": carries no chat template" : own.fault,
                   template_remedy());
}

std::optional<int64_t> context_of_model(const std::string& model) {
  const bool is_inside = Path(model).filename() == "tokenizer.json";
  const std::string whole = is_inside ? std::filesystem::absolute(model).parent_path().string() : model;
  if (!is_model_folder(whole) && (is_inside || has_manifest(whole) || !names_model(whole)))
    return std::nullopt;
  try {
    const Checkpoint checkpoint = open_model(whole);
    const Tokenizer* tokenizer = checkpoint.info().codec.find_tokenizer();
    if (tokenizer == nullptr) return std::nullopt;
    const std::string& config = checkpoint.info().config;
    const int64_t context =
        stored_model_config(config, whole, {.vocab_size = tokenizer->vocab_size()}).context;
    const std::optional<SentenceSettings> sentence = sentence_settings_of(parse_json(config, whole), whole);
    return sentence ? std::min(context, sentence->max_tokens.value_or(context)) : context;
  } catch (const Error&) {
    return std::nullopt;  // its tokenizer is still usable
  }
}

void override_chat_template(ModelSource& source, const std::optional<std::string>& flag) {
  if (flag) source.set_chat_template(ChatTemplate::load(*flag));
}

}  // namespace dew
