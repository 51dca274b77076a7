#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/conversation.h"

namespace dew {

/// The --template of pairs that are plain text.
constexpr std::string_view kNoTemplate = "none";

struct PreferenceOptions {
  std::optional<std::string> chosen_field, rejected_field;
  /// The replies continue their prompt as plain text. Without a prompt, it is what both begin with.
  bool is_plain_text = false;

  /// As ConversationOptions::reads().
  bool reads(std::string_view key) const;
};

/// Two ways to go on from one prompt. Each starts with a reply, and is usually no more than that.
struct Preference {
  std::vector<ChatMessage> prompt, chosen, rejected;
  TemplateInputs inputs;
  /// Set if the record masks the pair, or its chosen reply is empty. The pair is then not to be learnt.
  UnlearntReplies unlearnt;
  std::vector<std::string> ignored_keys;
};

/// Reads any record that read_conversation() does, if it has a chosen and a rejected side. A bad one is a
/// DataError without a location.
Preference read_preference(const Json& record, const ConversationOptions& conversations,
                           const PreferenceOptions& options, bool is_text_row);

}  // namespace dew
