#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/chat_layout.h"
#include "chat/chat_template.h"

namespace dew {

/// A template bound to a tokenizer. Not thread-safe, but a copy is cheap. A message's content never yields a
/// special id. A bad conversation is a DataError without a location, which the caller adds.
class ChatEncoder {
 public:
  /// Refuses a tokenizer that lacks the template's special tokens. `source` names it in that error.
  ChatEncoder(ChatTemplate chat, const Tokenizer& tokenizer, const std::string& source);

  /// What teaches each reply as the model would write it, in the context that it would see. Unless it is set,
  /// thinking is on for the replies that have reasoning, and off for the others. That is one example, unless
  /// there are both kinds, or the template renders a reply differently once others follow it. `is_learnt` has
  /// a flag for each reply, or none for all.
  std::vector<ChatExample> examples(std::span<const ChatMessage> messages, const TemplateInputs& inputs = {},
                                    const std::vector<bool>& is_learnt = {});
  /// An example of `prompt` with each side, in which only the side's replies are learnt. Both have one
  /// prompt, so unless it is set, thinking is on if either has reasoning.
  std::array<ChatExample, 2> pair(std::span<const ChatMessage> prompt, std::span<const ChatMessage> chosen,
                                  std::span<const ChatMessage> rejected, const TemplateInputs& inputs = {});
  /// Ends in the generation prompt. The oldest messages are left out until it has at most `budget` ids, but
  /// never the leading system messages, the last message, or the call that a tool's result answers.
  ChatPrompt prompt(std::span<const ChatMessage> messages, const TemplateInputs& inputs = {},
                    int64_t budget = std::numeric_limits<int64_t>::max());
  /// The same within `budget`, or as near as the messages that cannot be left out allow, up to `limit`.
  ChatPrompt prompt_near(std::span<const ChatMessage> messages, const TemplateInputs& inputs, int64_t budget,
                         int64_t limit);
  /// As transformers' apply_chat_template gives it, with special tokens by their names.
  std::string text(std::span<const ChatMessage> messages, const TemplateInputs& inputs,
                   bool adds_generation_prompt) const;

  const ChatTemplate& chat_template() const { return chat_; }
  /// For ConversationOptions::features.
  TemplateFeatures features() const { return layout_->traits().features; }
  /// The tokens that the template ends a reply with.
  std::vector<TokenId> stop_ids() const { return layout_->traits().stop_ids; }
  /// The first of those, or else EOS.
  std::optional<TokenId> end_of_turn() const;
  /// Texts that end a reply, as stop_ids() do.
  const std::vector<std::string>& stop_strings() const { return layout_->traits().stop_strings; }
  /// Whether white space at the start of a generated reply is the template's.
  bool strips_reply_start() const { return layout_->traits().strips_reply_start; }
  /// A generated reply without the text that the template itself puts before the end of a turn.
  std::string_view without_suffix(std::string_view reply) const;
  bool starts_with_bos() const { return layout_->traits().starts_with_bos; }
  /// The EOS that follows an example's final reply, if one does.
  std::optional<TokenId> closing_eos() const { return layout_->traits().closing_eos; }

 private:
  TemplateInputs with_default_tools(TemplateInputs inputs) const;
  /// The record's enable_thinking, or else the template's. Null if neither sets it.
  Json given_thinking(const TemplateInputs& inputs) const;
  /// For a template that reads enable_thinking.
  std::vector<ChatExample> examples_with(bool thinks, std::span<const ChatMessage> messages,
                                         const TemplateInputs& inputs, const std::vector<bool>& is_learnt);
  std::vector<ChatExample> examples_by_reasoning(std::span<const ChatMessage> messages,
                                                 const TemplateInputs& inputs,
                                                 const std::vector<bool>& is_learnt);
  ChatExample completion(std::span<const ChatMessage> prompt, std::span<const ChatMessage> side,
                         const TemplateInputs& inputs);

  ChatTemplate chat_;
  std::shared_ptr<const ChatLayout> layout_;
  std::optional<TokenId> eos_;
  bool reads_thinking_;
  PartEncoder encoder_;
};

}  // namespace dew
