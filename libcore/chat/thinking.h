#pragma once

#include <span>
#include <string_view>

#include "chat/chat_message.h"

// A reply's reasoning, and the variable by which a template asks for it.
namespace dew {

constexpr const char* kThinkingVariable = "enable_thinking";
constexpr std::string_view kThinkTag = "<think>";
constexpr std::string_view kThinkEndTag = "</think>";

/// Whether in its own field, or at the start of the content. There the opening tag may be missing, as a
/// prompt may have had it.
std::string_view reasoning_of(const ChatMessage& reply);
bool has_reasoning(std::span<const ChatMessage> messages);

/// Takes <think> tags with nothing between them from the start of the content.
void remove_empty_thought(ChatMessage& reply);

/// The variable in the JSON text of an object, or null.
Json thinking_in(std::string_view variables);
TemplateInputs with_thinking(TemplateInputs inputs, bool thinks);

}  // namespace dew
