#include "chat/reply_parser.h"

#include <algorithm>
#include <utility>

#include "chat/reply_calls.h"
#include "tokenizer/detokenizer.h"
#include "tokenizer/unicode/strip.h"

namespace dew {

ChatMessage parse_reply(const ReplyFormat& format, std::string_view reply, const std::string& tools,
                        bool starts_in_reasoning) {
  ChatMessage message{.role = ChatRole::assistant};
  message.reasoning = format.take_reasoning(reply, starts_in_reasoning);
  format.skip_content_opening(reply);
  message.content = reply;
  if (format.calls) split_tool_calls(*format.calls, tools, message);
  return message;
}

ReplyParser::ReplyParser(const ChatEncoder& encoder, Tokenizer tokenizer)
    : format_(learn_reply_format([&](std::span<const ChatMessage> messages, const TemplateInputs& inputs,
                                     bool adds_generation_prompt) {
        return encoder.text(messages, inputs, adds_generation_prompt);
      })),
      tokenizer_(std::move(tokenizer)) {}

ChatMessage ReplyParser::parse(std::span<const TokenId> prompt, std::span<const TokenId> ids,
                               std::string_view text, const TemplateInputs& inputs) const {
  constexpr size_t kPromptEnd = 64;  // tokens: more than any opening has
  const std::string cue =
      tokenizer_.decode(prompt.last(std::min(prompt.size(), kPromptEnd)), /*keep_special=*/true);
  return parse_reply(format_, with_markers(ids, text), inputs.tools,
                     without_trailing_space(cue).ends_with(format_.reasoning_opening));
}

ChatMessage ReplyParser::parse(std::string_view reply, const TemplateInputs& inputs) const {
  return parse_reply(format_, reply, inputs.tools);
}

std::string ReplyParser::with_markers(std::span<const TokenId> ids, std::string_view text) const {
  Detokenizer detokenizer(tokenizer_);
  std::string decoded;
  std::vector<std::pair<size_t, std::string_view>> markers;  // with their offsets in `decoded`
  for (const TokenId id : ids) {
    if (tokenizer_.is_special(id) && format_.has_marker(tokenizer_.token_bytes(id)))
      markers.emplace_back(decoded.size(), tokenizer_.token_bytes(id));
    decoded += detokenizer.add(id);
  }
  const auto indent = [](std::string_view one) {
    return std::ssize(one) - std::ssize(without_leading_space(one));
  };
  const int64_t shift = indent(text) - indent(decoded);
  std::string marked;
  int64_t copied = 0;
  for (const auto& [offset, name] : markers) {
    const int64_t at = offset == 0 ? 0 : std::max(copied, static_cast<int64_t>(offset) + shift);
    if (at > std::ssize(text)) break;
    marked.append(text, copied, at - copied).append(name);
    copied = at;
  }
  return marked.append(text, copied);
}

}  // namespace dew
