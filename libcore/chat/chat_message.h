#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/json/json.h"

namespace dew {

enum class ChatRole : uint8_t { system, user, assistant, tool };

std::string_view name_of(ChatRole role);

struct ToolCall {
  std::string id;  // may be empty
  std::string name;
  std::string arguments = "{}";  // JSON text, usually of an object
  bool operator==(const ToolCall&) const = default;
};

/// An empty member is absent.
struct ChatMessage {
  ChatRole role = ChatRole::user;
  std::string content;
  std::string reasoning;             // of a reply
  std::vector<ToolCall> tool_calls;  // of a reply
  std::string name;                  // of the tool that gave a result, or of the speaker
  std::string tool_call_id;          // of the call that a result answers
  bool is_json = false;              // the content is the JSON text of a result that was an object or a list
  bool operator==(const ChatMessage&) const = default;
};

/// How many system messages open a conversation. Its last message never counts.
int64_t leading_system_messages(std::span<const ChatMessage> messages);

/// What a conversation gives its template besides the messages. Each is JSON text, or empty for none.
struct TemplateInputs {
  std::string tools;      // a list of functions' JSON schemas; "[]" declines those of --tools too
  std::string variables;  // an object, such as {"enable_thinking": false}
  bool operator==(const TemplateInputs&) const = default;
};

/// What a template can render besides the text of the system's, the user's and the assistant's messages.
struct TemplateFeatures {
  bool tools = false;
  bool tool_calls = false;
  bool text_beside_calls = false;  // the content of a reply that calls a tool
  bool tool_results = false;
  bool reasoning = false;
  bool names = false;
  bool variables = false;
  /// It leaves out, with no error, a system message that is the first message, or one that is not.
  bool drops_system = false;
  bool drops_later_system = false;
};

/// transformers takes a call's arguments as an object, and OpenAI's API gives them as JSON text.
enum class ToolArguments : uint8_t { object, text };

/// In the shape that both use, with `reasoning_content`, and `tool_calls` of {id, type, function}.
Json message_json(const ChatMessage& message, ToolArguments arguments = ToolArguments::object);

}  // namespace dew
