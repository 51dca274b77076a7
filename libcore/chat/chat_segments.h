#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tokenizer/encoder.h"

namespace dew {

/// Text, or the name of a special token.
struct ChatSegment {
  std::string text;
  bool is_special = false;
  bool operator==(const ChatSegment&) const = default;
};
/// No text is empty, or follows another text.
using ChatSegments = std::vector<ChatSegment>;

/// Appends to the last segment if that is text.
void append_text(ChatSegments& segments, std::string_view text);

/// Joins the segments, with special tokens by their names.
std::string to_text(const ChatSegments& segments);

/// A conversation is a list of parts. They are encoded apart, so that no token spans two of them, but each
/// knows what precedes it.
using ChatParts = std::vector<ChatSegments>;

/// Text never yields a special id. Not thread-safe.
class PartEncoder {
 public:
  struct Encoded {
    std::vector<TokenId> ids;
    std::vector<int64_t> starts;  // of each part, and then the end
  };

  explicit PartEncoder(const Tokenizer& tokenizer);

  /// The tokenizer must have each special token.
  Encoded encode(ChatParts parts, std::optional<TokenId> first = std::nullopt);

 private:
  void apply_lstrip(ChatParts& parts) const;

  Tokenizer tokenizer_;
  Encoder encoder_;
  std::unordered_map<std::string, TokenId> special_ids_;
};

/// The special token of this name, if the tokenizer has it.
std::optional<TokenId> find_special(const Tokenizer& tokenizer, std::string_view name);

/// Throws the UsageError that says how to add them. `source` names the tokenizer.
[[noreturn]] void refuse_missing_specials(const std::vector<std::string>& missing, const std::string& source,
                                          const std::string& template_name);

}  // namespace dew
