#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "chat/chat_message.h"

namespace dew {

struct Grade {
  bool is_match = false;
  bool is_json = false;
  std::optional<std::string> extracted;  // what the pattern found in the reply
};

/// Compares a reply with the accepted ones: tool calls by name and arguments, JSON as values, and other text
/// without its outer white space. Reasoning is never compared.
class Grader {
 public:
  /// With a `pattern`, only what that finds is compared. `source` names it in errors.
  explicit Grader(const std::optional<std::string>& pattern = {}, const std::string& source = "");

  /// A pattern that takes too long is a DataError without a location.
  Grade grade(const ChatMessage& reply, std::span<const ChatMessage> accepted) const;

 private:
  class Pattern;

  std::shared_ptr<const Pattern> pattern_;
};

}  // namespace dew
