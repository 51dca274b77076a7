#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "chat/chat_encoder.h"
#include "chat/conversation.h"
#include "chat/ignored_keys.h"
#include "infer/generate/request.h"
#include "io/json/json.h"

namespace dew {

/// Turns conversations into requests for the assistant's next message.
class ChatRequests {
 public:
  /// The model must outlive it. `system` opens each conversation that does not open with a system message.
  ChatRequests(const LanguageModel& model, ChatTemplate chat, const std::optional<std::string>& system = {});

  /// Drops the oldest messages until the reply has room: max_new_tokens, up to half of the context. The reply
  /// ends where the context does.
  Request make(std::span<const ChatMessage> messages, const RequestSettings& settings,
               const TemplateInputs& inputs = {});
  /// From one record of a file of conversations. A final assistant message is regenerated.
  Request read(const Json& record, const std::string& place, const RequestSettings& flags,
               ConversationOptions options = {}, bool is_text_row = false);
  /// Of the messages that read() has met. A record's own keys go to its results.
  const IgnoredKeys& ignored_keys() const { return ignored_keys_; }

  /// The maximum length of a prompt, in tokens.
  int64_t budget(const RequestSettings& settings) const;
  int64_t tokens_in(std::span<const ChatMessage> messages) {
    return std::ssize(encoder_.prompt(messages).ids);
  }
  const ChatEncoder& encoder() const { return encoder_; }

 private:
  const LanguageModel& model_;
  ChatEncoder encoder_;
  IgnoredKeys ignored_keys_;
};

}  // namespace dew
