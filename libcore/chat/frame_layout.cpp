#include <algorithm>
#include <utility>

#include "base/error.h"
#include "chat/chat_layout.h"
#include "chat/frame_template.h"

namespace dew {
namespace {

ChatSegments framed(ChatSegments prefix, std::string_view content, const ChatSegments& suffix) {
  ChatSegments whole = std::move(prefix);
  append_text(whole, content);
  for (const ChatSegment& segment : suffix) {
    segment.is_special ? whole.push_back(segment) : append_text(whole, segment.text);
  }
  return whole;
}

class FrameLayout final : public ChatLayout {
 public:
  FrameLayout(FrameTemplate chat, const Tokenizer& tokenizer)
      : chat_(std::move(chat)),
        bos_(chat_.add_bos ? tokenizer.bos() : std::nullopt),
        bos_name_(bos_ ? tokenizer.token_bytes(*bos_) : ""),
        traits_{.stop_strings = chat_.stop_strings,
                .strips_reply_start = chat_.output_lstrip,
                .starts_with_bos = chat_.add_bos,
                .closing_eos = tokenizer.eos()} {
    for (const std::string& name : chat_.stop_tokens)
      traits_.stop_ids.push_back(find_special(tokenizer, name).value());
    const ChatSegments& suffix = chat_.assistant.suffix;
    if (!suffix.empty() && !suffix.front().is_special) traits_.reply_suffix = suffix.front().text;
    for (const auto& [text, is_special] : suffix) {
      if (is_special && find_special(tokenizer, text) == tokenizer.eos()) traits_.closing_eos.reset();
    }
  }

  const ChatTraits& traits() const override { return traits_; }

  std::string text(Messages messages, const TemplateInputs& /*inputs*/,
                   bool adds_generation_prompt) const override {
    std::string text = bos_name_;
    for (const ChatSegments& part : parts_of(messages)) text += to_text(part);
    return adds_generation_prompt ? text + to_text(chat_.generation_prompt) : text;
  }

  std::vector<ChatExample> examples(Messages messages, const TemplateInputs& /*inputs*/,
                                    const std::vector<bool>& is_learnt, PartEncoder& encoder) const override {
    ChatParts parts = opening(messages);
    std::string lead = chat_.joined_system(messages);
    std::vector<size_t> learnt;  // in `parts`
    auto flag = is_learnt.begin();
    for (const ChatMessage& message : messages) {
      if (message.role != ChatRole::assistant) {
        parts.push_back(part_of(message, &message == messages.data(), lead));
        continue;
      }
      // A part of its own, so that training sees the same ids as inference does.
      parts.push_back(chat_.generation_prompt);
      if (*flag++) learnt.push_back(parts.size());
      parts.push_back(
          framed(chat_.reply_opening().value(), chat_.content_of(message), chat_.assistant.suffix));
    }
    auto [ids, starts] = encoder.encode(std::move(parts), bos_);
    std::vector<ChatExample> examples(1);
    ChatExample& example = examples.front();
    example.ids = std::move(ids);
    for (const size_t reply : learnt) {
      example.weights.resize(starts[reply], 0);
      example.weights.resize(starts[reply + 1], 1);
      example.reply_ends.push_back(starts[reply + 1]);
    }
    example.weights.resize(example.ids.size(), 0);
    if (traits_.closing_eos && !messages.empty() && messages.back().role == ChatRole::assistant) {
      example.ids.push_back(*traits_.closing_eos);
      example.weights.push_back(is_learnt.back() ? 1 : 0);
    }
    return examples;
  }

  ChatPrompt prompt(Messages messages, const TemplateInputs& /*inputs*/, int64_t budget,
                    PartEncoder& encoder) const override {
    ChatParts parts = parts_of(messages);
    const int64_t systems = leading_system_messages(messages);
    const int64_t first =
        std::ssize(parts) - std::ssize(messages) + systems;  // the first that may be left out
    const std::string joined = chat_.joined_system(messages);
    parts.push_back(chat_.generation_prompt);

    // What is left is encoded again, since the first kept message may gain a prefix space or the system
    // message.
    for (int64_t dropped = 0;;) {
      auto [ids, starts] = encoder.encode(parts, bos_);
      const int64_t excess = std::ssize(ids) - budget;
      const int64_t last = std::ssize(parts) - 2;  // the last message
      if (excess <= 0 || first == last) return {.ids = std::move(ids), .dropped = dropped};
      const auto message_at = [&](int64_t part) -> const ChatMessage& {
        return messages[systems + dropped + part - first];
      };
      const auto can_start = [&](int64_t part) {
        return starts[part] - starts[first] >= excess &&
               (joined.empty() || message_at(part).role == ChatRole::user);
      };
      int64_t kept = first + 1;
      while (kept < last && !can_start(kept)) ++kept;
      std::string lead = joined;
      parts[kept] = part_of(message_at(kept), /*is_first=*/false, lead);
      parts.erase(parts.begin() + first, parts.begin() + kept);
      dropped += kept - first;
    }
  }

 private:
  /// The default system message, where it applies.
  ChatParts opening(Messages messages) const {
    if (!chat_.opens_with_default_system(messages)) return {};
    std::string no_lead;
    return {part_of({ChatRole::system, chat_.default_system.value()}, /*is_first=*/true, no_lead)};
  }

  /// The opening, and a part for each message.
  ChatParts parts_of(Messages messages) const {
    ChatParts parts = opening(messages);
    std::string lead = chat_.joined_system(messages);
    for (const ChatMessage& message : messages)
      parts.push_back(part_of(message, &message == messages.data(), lead));
    return parts;
  }

  /// `lead` goes before the content of a user's message, which takes it.
  ChatSegments part_of(const ChatMessage& message, bool is_first, std::string& lead) const {
    const ChatFrame* frame = chat_.frame_at(message.role, is_first);
    if (frame == nullptr) return {};
    ChatSegments prefix = frame->prefix;
    if (message.role == ChatRole::user) append_text(prefix, std::exchange(lead, ""));
    return framed(std::move(prefix), chat_.content_of(message), frame->suffix);
  }

  FrameTemplate chat_;
  std::optional<TokenId> bos_;  // if it opens the conversation
  std::string bos_name_;
  ChatTraits traits_;
};

}  // namespace

std::shared_ptr<const ChatLayout> FrameTemplate::bind(const Tokenizer& tokenizer,
                                                      const std::string& source) const {
  std::vector<std::string> missing = special_names();
  std::erase_if(missing,
                [&](const std::string& token) { return find_special(tokenizer, token).has_value(); });
  if (!missing.empty()) refuse_missing_specials(missing, source, name);
  if (add_bos && !tokenizer.bos()) {
    throw UsageError(
        "{}: has no BOS token, which opens the chat template '{}'; choose another --template, or name "
        "one with dew-window chat --bos-token",
        source, name);
  }
  return std::make_shared<FrameLayout>(*this, tokenizer);
}

}  // namespace dew
