#pragma once

#include <string>

#include "chat/chat_message.h"
#include "chat/reply_format.h"

namespace dew {

/// Moves the tool calls in a reply's content to its `tool_calls`, unless any of them is malformed.
void split_tool_calls(const CallFormat& format, const std::string& tools, ChatMessage& reply);

}  // namespace dew
