#include "chat/chat_segments.h"

#include <fmt/ranges.h>

#include <ranges>
#include <set>

#include "base/error.h"
#include "tokenizer/pretokenize/splitter.h"
#include "tokenizer/unicode/strip.h"

namespace dew {

void append_text(ChatSegments& segments, std::string_view text) {
  if (text.empty()) return;
  if (segments.empty() || segments.back().is_special) segments.emplace_back();
  segments.back().text += text;
}

std::string to_text(const ChatSegments& segments) {
  std::string text;
  for (const ChatSegment& segment : segments) text += segment.text;
  return text;
}

PartEncoder::PartEncoder(const Tokenizer& tokenizer) : tokenizer_(tokenizer), encoder_(tokenizer) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  for (const TokenId id : vocabulary.specials) special_ids_.emplace(vocabulary.tokens[id], id);
}

PartEncoder::Encoded PartEncoder::encode(ChatParts parts, std::optional<TokenId> first) {
  apply_lstrip(parts);
  Encoded encoded;
  Preceding preceding;
  const auto add_token = [&](TokenId id) {
    encoded.ids.push_back(id);
    preceding = Preceding::token(id);
  };
  if (first) add_token(*first);
  for (const ChatSegments& part : parts) {
    encoded.starts.push_back(std::ssize(encoded.ids));
    for (const auto& [text, is_special] : part) {
      if (is_special) {
        add_token(special_ids_.at(text));
      } else {
        preceding = encoder_.encode(text, /*allow_special=*/false, encoded.ids, preceding);
      }
    }
  }
  encoded.starts.push_back(std::ssize(encoded.ids));
  return encoded;
}

/// A special token with lstrip takes the white space before it, even from earlier parts.
void PartEncoder::apply_lstrip(ChatParts& parts) const {
  const std::set<TokenId>& stripping = stripping_of(tokenizer_.vocabulary()).left;
  if (stripping.empty()) return;
  bool strips = false;
  for (ChatSegments& part : std::views::reverse(parts)) {
    for (auto& [text, is_special] : std::views::reverse(part)) {
      if (strips && !is_special) text.resize(before_lstrip(text).size());
      strips = is_special ? stripping.contains(special_ids_.at(text)) : strips && text.empty();
    }
  }
}

std::optional<TokenId> find_special(const Tokenizer& tokenizer, std::string_view name) {
  for (const TokenId id : tokenizer.vocabulary().specials) {
    if (tokenizer.token_bytes(id) == name) return id;
  }
  return std::nullopt;
}

void refuse_missing_specials(const std::vector<std::string>& missing, const std::string& source,
                             const std::string& template_name) {
  throw UsageError(
      "{}: lacks the special tokens {} of the chat template '{}'; choose another --template, or add "
      "them with dew-window chat --special '{}' and train the model on that dataset",
      source, fmt::join(missing, " "), template_name, fmt::join(missing, "' --special '"));
}

}  // namespace dew
