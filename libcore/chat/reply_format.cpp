#include "chat/reply_format.h"

#include <algorithm>

#include "chat/reply_pattern.h"
#include "tokenizer/unicode/strip.h"

namespace dew {

std::string_view ReplyFormat::take_reasoning(std::string_view& reply, bool is_open) const {
  if (!take_pattern(reply, reasoning_opening) && !is_open) return "";
  const std::string_view reasoning = reply.substr(0, find_pattern(reply, reasoning_closing));
  reply.remove_prefix(reasoning.size());
  take_pattern(reply, reasoning_closing);
  reply = without_leading_space(reply);
  return without_outer_space(reasoning);
}

void ReplyFormat::skip_content_opening(std::string_view& reply) const {
  for (const std::string& opening : content_openings) {
    if (take_pattern(reply, opening)) return;
  }
}

bool ReplyFormat::has_marker(std::string_view name) const {
  const auto holds = [&](const std::string& pattern) { return pattern.find(name) != std::string::npos; };
  if (holds(reasoning_opening) || holds(reasoning_closing) || std::ranges::any_of(content_openings, holds))
    return true;
  return calls && (holds(calls->opening) || holds(calls->opening_after_text) || holds(calls->quote) ||
                   std::ranges::any_of(calls->after_name, holds, &CallTransition::pattern) ||
                   std::ranges::any_of(calls->after_value, holds, &CallTransition::pattern));
}

}  // namespace dew
