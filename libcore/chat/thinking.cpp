#include "chat/thinking.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

Json variables_object(std::string_view variables) {
  return variables.empty() ? Json::object() : parse_json(variables, "'chat_template_kwargs'");
}

/// What stands between the tags, if the content opens with a thought.
std::optional<std::string_view> opening_thought(std::string_view content) {
  const size_t end = content.find(kThinkEndTag);
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view thought = without_outer_space(content.substr(0, end));
  if (thought.starts_with(kThinkTag)) return without_leading_space(thought.substr(kThinkTag.size()));
  return thought.find(kThinkTag) == std::string_view::npos ? std::optional(thought) : std::nullopt;
}

}  // namespace

std::string_view reasoning_of(const ChatMessage& reply) {
  if (reply.role != ChatRole::assistant) return {};
  if (!reply.reasoning.empty()) return without_outer_space(reply.reasoning);
  return opening_thought(reply.content).value_or("");
}

bool has_reasoning(std::span<const ChatMessage> messages) {
  return std::ranges::any_of(messages, [](const ChatMessage& reply) { return !reasoning_of(reply).empty(); });
}

void remove_empty_thought(ChatMessage& reply) {
  if (opening_thought(reply.content) != "") return;
  const size_t end = reply.content.find(kThinkEndTag) + kThinkEndTag.size();
  reply.content.erase(0, reply.content.find_first_not_of('\n', end));
}

Json thinking_in(std::string_view variables) {
  return variables_object(variables).value(kThinkingVariable, Json());
}

TemplateInputs with_thinking(TemplateInputs inputs, bool thinks) {
  Json variables = variables_object(inputs.variables);
  variables[kThinkingVariable] = thinks;
  inputs.variables = to_line(variables);
  return inputs;
}

}  // namespace dew
