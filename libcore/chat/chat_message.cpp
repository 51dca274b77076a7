#include "chat/chat_message.h"

#include <array>
#include <nlohmann/json.hpp>

namespace dew {

std::string_view name_of(ChatRole role) {
  constexpr std::array<std::string_view, 4> kNames = {"system", "user", "assistant", "tool"};
  return kNames[static_cast<size_t>(role)];
}

int64_t leading_system_messages(std::span<const ChatMessage> messages) {
  int64_t count = 0;
  while (count + 1 < std::ssize(messages) && messages[count].role == ChatRole::system) ++count;
  return count;
}

Json message_json(const ChatMessage& message, ToolArguments arguments) {
  Json json = {{"role", name_of(message.role)}, {"content", message.content}};
  if (!message.reasoning.empty()) json["reasoning_content"] = message.reasoning;
  for (const ToolCall& call : message.tool_calls) {
    Json entry = Json::object();
    if (!call.id.empty()) entry["id"] = call.id;
    entry["type"] = "function";
    entry["function"]["name"] = call.name;
    entry["function"]["arguments"] =
        arguments == ToolArguments::text ? Json(call.arguments) : parse_json(call.arguments, "'arguments'");
    json["tool_calls"].push_back(std::move(entry));
  }
  if (!message.name.empty()) json["name"] = message.name;
  if (!message.tool_call_id.empty()) json["tool_call_id"] = message.tool_call_id;
  return json;
}

}  // namespace dew
