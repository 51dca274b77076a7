#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "chat/chat_encoder.h"
#include "chat/conversation.h"
#include "chat/ignored_keys.h"
#include "chat/reply_parser.h"
#include "infer/generate/line_settings.h"
#include "infer/generate/request.h"
#include "infer/generate/request_lines.h"
#include "infer/generate/sequence.h"
#include "io/json/json.h"

namespace dew {

/// One record of a file of conversations.
struct ChatLine {
  ConversationPrompt prompt;
  RequestSettings settings;
  ToolUse tool_use = ToolUse::any;
  CopiedMembers copied;
};

/// Turns conversations into requests for the assistant's next message, and completions into that message.
class ChatRequests {
 public:
  /// The default length limit where a cut reply would be useless.
  static constexpr int64_t kLongReply = 8192;

  /// The model must outlive it. `system` opens each conversation that does not open with a system message.
  ChatRequests(const LanguageModel& model, ChatTemplate chat, const std::optional<std::string>& system = {});

  /// A final assistant message is left out, to be regenerated.
  ChatLine read(const Json& record, const std::string& place, const RequestSettings& flags,
                ConversationOptions options = {}, bool is_text_row = false);
  /// Of the messages that read() has met. A record's own keys go to its results.
  const IgnoredKeys& ignored_keys() const { return ignored_keys_; }

  /// Drops the oldest messages until the reply has room: max_new_tokens, up to half of the context. The reply
  /// ends where the context does.
  Request make(std::span<const ChatMessage> messages, const RequestSettings& settings,
               const TemplateInputs& inputs = {});
  Request make(const ChatLine& line) { return make(line.prompt.messages, line.settings, line.prompt.inputs); }
  /// Drops no message, and so refuses a conversation that exceeds the context. The default limit is
  /// kLongReply.
  Request make_whole(const ChatLine& line);

  /// Splits what the model wrote for `request` into content, reasoning and tool calls.
  ChatMessage reply_of(const Request& request, const Completion& completion, TemplateInputs inputs = {},
                       ToolUse tool_use = ToolUse::any) const;
  /// That reply as a conversation keeps it. Reasoning that the template has no place for stays in the
  /// content.
  ChatMessage for_template(ChatMessage reply, const Completion& completion) const;
  /// Splits a reply on record, whose content may hold the others as a model writes them.
  ChatMessage split(const ChatMessage& reply, const TemplateInputs& inputs) const;

  /// The maximum length of a prompt, in tokens.
  int64_t budget(const RequestSettings& settings) const;
  int64_t tokens_in(std::span<const ChatMessage> messages) {
    return std::ssize(encoder_.prompt(messages).ids);
  }
  const ChatEncoder& encoder() const { return encoder_; }

 private:
  Request make_within(int64_t budget, std::span<const ChatMessage> messages, const RequestSettings& settings,
                      const TemplateInputs& inputs);

  const LanguageModel& model_;
  ChatEncoder encoder_;
  ReplyParser parser_;
  IgnoredKeys ignored_keys_;
};

}  // namespace dew
