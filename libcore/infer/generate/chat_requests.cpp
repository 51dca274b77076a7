#include "infer/generate/chat_requests.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "chat/record_fields.h"
#include "infer/generate/request_lines.h"

namespace dew {
namespace {

ChatTemplate with_system(ChatTemplate chat, const std::optional<std::string>& system) {
  if (system) chat.set_default_system(*system);
  return chat;
}

/// Drops the ignored keys, and converts CSV cells that hold settings from text to their types.
Json request_record(const Json& record, const ConversationOptions& options, bool is_text_row) {
  Json kept = Json::object();
  for (const auto& member : record.items()) {
    const auto is_this = [&](const std::string& name) { return same_key(name, member.key()); };
    if (std::ranges::any_of(options.ignored_fields, is_this)) continue;
    Json& value = kept[member.key()] = member.value();
    if (!is_text_row || !is_setting_key(member.key())) continue;
    const auto cell = value.get<std::string>();
    if (cell.empty()) {
      value = nullptr;
    } else if (same_key(cell, "true") || same_key(cell, "false")) {
      value = same_key(cell, "true");
    } else if ((member.key() != "stop" || cell.starts_with("[\"")) && Json::accept(cell)) {
      value = parse_json(cell, member.key());
    }
  }
  return kept;
}

}  // namespace

ChatRequests::ChatRequests(const LanguageModel& model, ChatTemplate chat,
                           const std::optional<std::string>& system)
    : model_(model), encoder_(with_system(std::move(chat), system), model.tokenizer, model.name) {}

int64_t ChatRequests::budget(const RequestSettings& settings) const {
  const int64_t context = model_.config.context;
  // The last token is sampled but never fed back.
  return context - std::min(make_request(model_, {0}, settings).max_new_tokens - 1, context / 2);
}

Request ChatRequests::make(std::span<const ChatMessage> messages, const RequestSettings& settings,
                           const TemplateInputs& inputs) {
  ChatPrompt prompt;
  try {
    // Messages that cannot be dropped may take room from the reply.
    prompt = encoder_.prompt_near(messages, inputs, budget(settings), model_.config.context);
  } catch (const DataError& error) {
    if (settings.source.empty()) throw;
    throw DataError("{}: {}", settings.source, error.what());
  }
  Request request = make_request(model_, std::move(prompt.ids), settings);
  request.dropped_messages = prompt.dropped;
  // A sliding window would cut the template apart.
  request.max_new_tokens =
      std::min(request.max_new_tokens, model_.config.context - std::ssize(request.prompt) + 1);
  request.is_reply = true;
  request.strips_start = encoder_.strips_reply_start();
  if (settings.ignore_eos) return request;
  std::ranges::copy(encoder_.stop_ids(), std::back_inserter(request.stop_ids));
  std::ranges::copy(encoder_.stop_strings(), std::back_inserter(request.stops));
  return request;
}

Request ChatRequests::read(const Json& record, const std::string& place, const RequestSettings& flags,
                           ConversationOptions options, bool is_text_row) {
  options.features = encoder_.features();
  constexpr auto kExpectedKeys = std::to_array<std::string_view>({"messages", "system", "system_prompt"});
  ConversationPrompt prompt;
  try {
    prompt = read_conversation_prompt(record, options, is_text_row);
  } catch (const DataError& error) {
    throw DataError("{}: {}", place, error.what());
  }
  const Json kept = request_record(record, options, is_text_row);
  std::string copied = copied_members(kept, place, prompt.used_keys, kExpectedKeys);
  Request request = make(prompt.messages, read_line_settings(kept, place, flags), prompt.inputs);
  request.copied_members = std::move(copied);
  ignored_keys_.add(prompt.ignored_keys);
  return request;
}

}  // namespace dew
