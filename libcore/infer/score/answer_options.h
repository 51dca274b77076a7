#pragma once

#include <optional>
#include <string>

#include "chat/conversation.h"
#include "infer/generate/request.h"

namespace dew {

/// How held-out conversations are read, answered and compared.
struct AnswerOptions {
  RequestSettings settings;  // greedy, unless they ask for sampling
  ConversationOptions conversations;
  std::optional<std::string> system;
  std::optional<std::string> extract;
  std::string extract_source = "--extract";  // what errors call that pattern
};

}  // namespace dew
