#include "infer/batch/training_record.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "chat/record_fields.h"

namespace dew {
namespace {

std::optional<Conversation> try_to_read(const Json& record, const ConversationOptions& options,
                                        bool is_text_row = false) {
  try {
    return read_conversation(record, options, is_text_row);
  } catch (const DataError&) {
    return std::nullopt;
  }
}

/// Earlier replies that were marked as not to be learnt stay so.
Json prompt_messages(const AnsweredRecord& source, const ChatEncoder& encoder) {
  const std::vector<ChatMessage>& messages = source.line.prompt.messages;
  Json list = Json::array();
  if (const std::optional<std::string> system = encoder.chat_template().added_system(messages))
    list.push_back(message_json({ChatRole::system, *system}));

  ConversationOptions options = source.options;
  options.features = encoder.features();
  if (options.reasoning == Reasoning::refuse && !options.features.reasoning)
    options.reasoning = Reasoning::drop;
  const std::vector<bool> is_learnt =
      try_to_read(source.record, options, source.is_text_row).value_or(Conversation()).is_learnt;
  size_t replies = 0;
  for (const ChatMessage& message : messages) {
    list.push_back(message_json(message));
    if (message.role != ChatRole::assistant) continue;
    if (replies < is_learnt.size() && !is_learnt[replies]) list.back()["weight"] = 0;
    ++replies;
  }
  return list;
}

/// One that would change the conversation, as an old `chosen` or `reasoning` would, gets a prefix.
void add_other_keys(const AnsweredRecord& source, const TemplateFeatures& features, Json& result) {
  const ConversationOptions options{.features = features};
  const std::optional<Conversation> meant = try_to_read(result, options);
  const auto keeps_meaning = [&](const std::string& key, const Json& value) {
    Json trial = result;
    trial[key] = value;
    const std::optional<Conversation> read = try_to_read(trial, options);
    return meant && read && read->messages == meant->messages && read->inputs == meant->inputs &&
           read->is_learnt == meant->is_learnt;
  };
  for (const auto& member : source.record.items()) {
    std::string key = member.key();
    const auto is_this = [&](const std::string& name) { return same_key(name, key); };
    if (std::ranges::any_of(source.line.prompt.used_keys, is_this) ||
        std::ranges::any_of(source.options.ignored_fields, is_this))
      continue;
    if ((key == "n" || key == "count") && source.line.settings.count > 1 && has_setting(source.record, key))
      continue;  // each record is one of those samples
    if (result.contains(key) || (options.reads(key) && !keeps_meaning(key, member.value()))) {
      while (source.record.contains(key) || result.contains(key)) key.insert(0, "input_");
    }
    result[key] = member.value();
  }
}

}  // namespace

std::string training_record(const AnsweredRecord& source, const ChatEncoder& encoder,
                            const ChatMessage& reply, bool is_cut) {
  Json result = {{"messages", prompt_messages(source, encoder)}};
  result["messages"].push_back(message_json(reply));
  if (is_cut) result["messages"].back()["weight"] = 0;
  const TemplateInputs& inputs = source.line.prompt.inputs;
  if (!inputs.tools.empty()) result["tools"] = parse_json(inputs.tools, "tools");
  Json variables = encoder.chat_template().to_json().value("variables", Json::object());
  if (!inputs.variables.empty()) variables.update(parse_json(inputs.variables, "chat_template_kwargs"));
  if (!variables.empty()) result["chat_template_kwargs"] = std::move(variables);
  add_other_keys(source, encoder.features(), result);
  return to_line(result);
}

}  // namespace dew
