#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/conversation.h"
#include "chat/record_fields.h"

// Reads a record's messages.
namespace dew {

/// A message, with whether it is trained on.
struct ChatTurn {
  enum class Use : uint8_t { learnt, masked, context };

  ChatRole role = ChatRole::user;
  std::string content;
  Use use = Use::learnt;
  std::string reasoning;
  std::string reasoning_key;  // for error messages
  std::vector<ToolCall> tool_calls;
  std::string name;
  std::string tool_call_id;
  bool is_json = false;
};
using ChatTurns = std::vector<ChatTurn>;

inline bool is_reply(const ChatTurn& turn) {
  return turn.role == ChatRole::assistant;
}

inline bool is_request(const ChatTurn& turn) {
  return turn.role == ChatRole::user;
}

/// Keeps the turns in the conversation, but out of the loss.
void make_context(std::span<ChatTurn> turns);

/// From true and false, 1 and 0, or either pair as text.
std::optional<bool> to_bool(const Json& value);

/// A string, a number, or a list of text parts, which are joined with nothing between.
std::string text_of_parts(const RecordField& content);

/// Refuses the tools, calls, images and the like that are still unused, which would otherwise be lost.
void refuse_tools_and_media(const RecordFields& fields);

/// Reads a list of messages, one message, or the JSON text of a list. Adds the keys that it leaves unread to
/// `ignored_keys`.
ChatTurns read_turns(const RecordField& messages, const ConversationOptions& options,
                     std::vector<std::string>& ignored_keys);

/// Reads "\n\nHuman: ...\n\nAssistant: ...", as in hh-rlhf. Empty for other text.
ChatTurns read_transcript(std::string_view text);

}  // namespace dew
