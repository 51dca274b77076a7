#include "chat/chat_encoder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "tokenizer/pretokenize/splitter.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

bool is_from_system(const ChatMessage& message) {
  return message.role == ChatRole::system;
}

ChatSegments framed(ChatSegments prefix, std::string_view content, const ChatSegments& suffix) {
  ChatSegments whole = std::move(prefix);
  append_text(whole, content);
  for (const ChatSegment& segment : suffix) {
    segment.is_special ? whole.push_back(segment) : append_text(whole, segment.text);
  }
  return whole;
}

/// Masks the replies that are only context out of the loss.
void keep_learnt_replies(ChatExample& example, const std::vector<bool>& is_learnt) {
  const std::vector<int64_t> ends = std::exchange(example.reply_ends, {});
  for (size_t reply = 0; reply < ends.size(); ++reply) {
    const auto first = example.weights.begin() + (reply == 0 ? 0 : ends[reply - 1]);
    const auto end = reply + 1 == ends.size() ? example.weights.end() : example.weights.begin() + ends[reply];
    is_learnt[reply] ? example.reply_ends.push_back(ends[reply]) : std::fill(first, end, 0);
  }
}

}  // namespace

ChatEncoder::ChatEncoder(ChatTemplate chat, const Tokenizer& tokenizer, const std::string& source)
    : chat_(std::move(chat)), tokenizer_(tokenizer), encoder_(tokenizer) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  for (const TokenId id : vocabulary.specials) special_ids_.emplace(vocabulary.tokens[id], id);
  std::vector<std::string> missing = chat_.special_names();
  std::erase_if(missing, [&](const std::string& name) { return special_ids_.contains(name); });
  if (!missing.empty()) {
    throw UsageError(
        "{}: lacks the special tokens {} of the chat template '{}'; choose another --template, or add "
        "them with dew-window chat --special '{}' and train the model on that dataset",
        source, fmt::join(missing, " "), chat_.name, fmt::join(missing, "' --special '"));
  }
  if (chat_.add_bos && !tokenizer.bos()) {
    throw UsageError(
        "{}: has no BOS token, which opens the chat template '{}'; choose another --template, or name "
        "one with dew-window chat --bos-token",
        source, chat_.name);
  }
}

ChatExample ChatEncoder::example(std::span<const ChatMessage> messages) {
  Parts parts = opening(messages);
  std::string lead = chat_.joined_system(messages);
  std::vector<size_t> replies;  // in `parts`
  for (const ChatMessage& message : messages) {
    if (message.role != ChatRole::assistant) {
      parts.push_back(part_of(message, &message == messages.data(), lead));
      continue;
    }
    // A part of its own, so that training sees the same ids as inference does.
    parts.push_back(chat_.generation_prompt);
    replies.push_back(parts.size());
    parts.push_back(framed(chat_.reply_opening().value(), chat_.content_of(message), chat_.assistant.suffix));
  }
  auto [ids, starts] = encode(std::move(parts));
  ChatExample example{.ids = std::move(ids)};
  for (const size_t reply : replies) {
    example.weights.resize(starts[reply], 0);
    example.weights.resize(starts[reply + 1], 1);
    example.reply_ends.push_back(starts[reply + 1]);
  }
  example.weights.resize(example.ids.size(), 0);
  if (const auto eos = closing_eos();
      eos && !messages.empty() && messages.back().role == ChatRole::assistant) {
    example.ids.push_back(*eos);
    example.weights.push_back(1);
  }
  return example;
}

std::vector<ChatExample> ChatEncoder::examples(std::span<const ChatMessage> messages,
                                               const TemplateInputs& /*inputs*/,
                                               const std::vector<bool>& is_learnt) {
  ChatExample whole = example(messages);
  if (!is_learnt.empty()) keep_learnt_replies(whole, is_learnt);
  return {std::move(whole)};
}

ChatExample ChatEncoder::completion(std::span<const ChatMessage> prompt,
                                    std::span<const ChatMessage> completion, const TemplateInputs& inputs) {
  std::vector<ChatMessage> messages(prompt.begin(), prompt.end());
  messages.insert(messages.end(), completion.begin(), completion.end());
  std::vector<bool> is_learnt(std::ranges::count(prompt, ChatRole::assistant, &ChatMessage::role), false);
  is_learnt.resize(std::ranges::count(messages, ChatRole::assistant, &ChatMessage::role), true);
  return std::move(examples(messages, inputs, is_learnt).back());
}

ChatPrompt ChatEncoder::prompt_near(std::span<const ChatMessage> messages, const TemplateInputs& inputs,
                                    int64_t budget, int64_t limit) {
  if (messages.empty()) throw DataError("has no message to answer");
  std::vector<ChatMessage> required(messages.begin(),
                                    std::find_if_not(messages.begin(), messages.end() - 1, is_from_system));
  required.push_back(messages.back());
  const int64_t needed = std::ssize(prompt(required, inputs, limit).ids);
  return prompt(messages, inputs, std::max(budget, needed));
}

std::string ChatEncoder::text(std::span<const ChatMessage> messages, const TemplateInputs& inputs,
                              bool adds_generation_prompt) {
  return tokenizer_.decode(adds_generation_prompt ? prompt(messages, inputs).ids : example(messages).ids,
                           /*keep_special=*/true);
}

std::string_view ChatEncoder::without_suffix(std::string_view reply) const {
  const ChatSegments& suffix = chat_.assistant.suffix;
  if (!suffix.empty() && !suffix.front().is_special && reply.ends_with(suffix.front().text))
    reply.remove_suffix(suffix.front().text.size());
  return reply;
}

ChatPrompt ChatEncoder::prompt(std::span<const ChatMessage> messages, const TemplateInputs& /*inputs*/,
                               int64_t budget) {
  if (messages.empty()) throw DataError("the conversation has no messages");
  Parts parts = opening(messages);
  const auto systems =
      std::find_if_not(messages.begin(), messages.end() - 1, is_from_system) - messages.begin();
  const int64_t first = std::ssize(parts) + systems;  // the first part that may be left out
  const std::string joined = chat_.joined_system(messages);
  std::string lead = joined;
  for (const ChatMessage& message : messages)
    parts.push_back(part_of(message, &message == messages.data(), lead));
  parts.push_back(chat_.generation_prompt);

  // What is left is encoded again, since the first kept message may gain a prefix space or the system
  // message.
  for (int64_t dropped = 0;;) {
    auto [ids, starts] = encode(parts);
    const int64_t excess = std::ssize(ids) - budget;
    const int64_t last = std::ssize(parts) - 2;  // the last message
    if (excess <= 0) return {.ids = std::move(ids), .dropped = dropped};
    if (first == last) {
      throw DataError(
          "the prompt needs {} tokens even without earlier turns, but the budget is {}; shorten it",
          ids.size(), budget);
    }
    const auto message_at = [&](int64_t part) -> const ChatMessage& {
      return messages[systems + dropped + part - first];
    };
    const auto can_start = [&](int64_t part) {
      return starts[part] - starts[first] >= excess &&
             (joined.empty() || message_at(part).role == ChatRole::user);
    };
    int64_t kept = first + 1;
    while (kept < last && !can_start(kept)) ++kept;
    lead = joined;
    parts[kept] = part_of(message_at(kept), /*is_first=*/false, lead);
    parts.erase(parts.begin() + first, parts.begin() + kept);
    dropped += kept - first;
  }
}

std::vector<TokenId> ChatEncoder::stop_ids() const {
  std::vector<TokenId> ids;
  ids.reserve(chat_.stop_tokens.size());
  for (const std::string& name : chat_.stop_tokens) ids.push_back(special_ids_.at(name));
  return ids;
}

std::optional<TokenId> ChatEncoder::end_of_turn() const {
  return chat_.stop_tokens.empty() ? tokenizer_.eos() : stop_ids().front();
}

std::optional<TokenId> ChatEncoder::closing_eos() const {
  const std::optional<TokenId> eos = tokenizer_.eos();
  const auto is_eos = [&](const ChatSegment& segment) {
    return segment.is_special && special_ids_.at(segment.text) == eos;
  };
  return std::ranges::any_of(chat_.assistant.suffix, is_eos) ? std::nullopt : eos;
}

ChatEncoder::Parts ChatEncoder::opening(std::span<const ChatMessage> messages) const {
  if (!chat_.opens_with_default_system(messages)) return {};
  std::string no_lead;
  return {part_of({ChatRole::system, chat_.default_system.value()}, /*is_first=*/true, no_lead)};
}

ChatSegments ChatEncoder::part_of(const ChatMessage& message, bool is_first, std::string& lead) const {
  const ChatFrame* frame = chat_.frame_at(message.role, is_first);
  if (frame == nullptr) return {};
  ChatSegments prefix = frame->prefix;
  if (message.role == ChatRole::user) append_text(prefix, std::exchange(lead, ""));
  return framed(std::move(prefix), chat_.content_of(message), frame->suffix);
}

/// A special token with lstrip takes the white space before it, even from earlier parts.
void ChatEncoder::apply_lstrip(Parts& parts) const {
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

ChatEncoder::Encoded ChatEncoder::encode(Parts parts) {
  apply_lstrip(parts);
  Encoded encoded;
  Preceding preceding;
  const auto add_token = [&](TokenId id) {
    encoded.ids.push_back(id);
    preceding = Preceding::token(id);
  };
  if (chat_.add_bos) add_token(tokenizer_.bos().value());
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

}  // namespace dew
