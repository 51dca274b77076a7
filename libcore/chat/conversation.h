#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/chat_message.h"
#include "io/json/json.h"

// The one reader of conversations, for training and for sampling. docs/datasets.md lists the forms of record.
// A bad record is a DataError without a location, which the caller adds.
namespace dew {

/// What to do with reasoning that a record stores separately from its reply. A template that renders
/// reasoning gets it unless it is dropped.
enum class Reasoning : uint8_t {
  refuse,  // if the reply is trained on; otherwise it is dropped
  think,   // it opens the reply, in <think> tags
  drop,
};

struct ConversationOptions {
  std::vector<std::string> prompt_fields;  // joined in this order
  std::optional<std::string> response_field;
  std::optional<std::string> mark_field;  // false or 0 masks a reply out of the loss
  std::vector<std::string> ignored_fields;
  Reasoning reasoning = Reasoning::refuse;
  bool learns_empty = false;  // train on replies that are only white space
  /// ChatEncoder::features(). A record that needs more is refused.
  TemplateFeatures features;

  /// Whether the value under this key of a record can matter to its conversation.
  bool reads(std::string_view key) const;
};

/// Counts of a record's replies that are not trained on, by cause.
struct UnlearntReplies {
  int64_t marked = 0;
  int64_t rejected = 0;
  int64_t empty = 0;
};

struct Conversation {
  std::vector<ChatMessage> messages;
  TemplateInputs inputs;
  std::vector<bool> is_learnt;  // for each reply, whether it is trained on; all may be false
  UnlearntReplies unlearnt;
  std::vector<std::string> ignored_keys;  // "messages.name" for a key of a message
};

/// A conversation up to where the assistant is to reply.
struct ConversationPrompt {
  std::vector<ChatMessage> messages;
  TemplateInputs inputs;
  std::vector<std::string> used_keys;     // of the record
  std::vector<std::string> ignored_keys;  // of its messages, as above
};

/// The record must have a reply. In a row of CSV, `is_text_row`, a cell may hold a list of messages as JSON.
Conversation read_conversation(const Json& record, const ConversationOptions& options = {},
                               bool is_text_row = false);

/// The same messages without the last reply, which the record need not have.
ConversationPrompt read_conversation_prompt(const Json& record, const ConversationOptions& options = {},
                                            bool is_text_row = false);

}  // namespace dew
