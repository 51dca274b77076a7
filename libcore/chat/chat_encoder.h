#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "chat/chat_template.h"
#include "tokenizer/encoder.h"

namespace dew {

struct ChatExample {
  std::vector<TokenId> ids;
  std::vector<uint8_t> weights;  // the loss mask: for each of `ids`, 1 if it is a target
  std::vector<int64_t>
      reply_ends;  // the count of ids up to the end of each learnt reply, without the last EOS
};

struct ChatPrompt {
  std::vector<TokenId> ids;
  int64_t dropped = 0;  // how many of the messages after the leading system messages were left out
};

/// A template bound to a tokenizer. Not thread-safe. A message's content never yields a special id.
/// A bad conversation is a DataError without a location, which the caller adds.
class ChatEncoder {
 public:
  /// Refuses a tokenizer that lacks the template's special tokens. `source` names it in that error.
  ChatEncoder(ChatTemplate chat, const Tokenizer& tokenizer, const std::string& source);

  /// What teaches each reply as the model would write it, in the context that it would see. That is one
  /// example, unless the template renders a reply differently once others follow it. The last is the whole
  /// conversation. `is_learnt` has a flag for each reply, or none for all.
  std::vector<ChatExample> examples(std::span<const ChatMessage> messages, const TemplateInputs& inputs = {},
                                    const std::vector<bool>& is_learnt = {});
  /// One example of both, in which only the replies of `completion` are learnt.
  ChatExample completion(std::span<const ChatMessage> prompt, std::span<const ChatMessage> completion,
                         const TemplateInputs& inputs = {});
  /// Ends in the generation prompt. The oldest messages are left out until it has at most `budget` ids, but
  /// never the leading system messages or the last message.
  ChatPrompt prompt(std::span<const ChatMessage> messages, const TemplateInputs& inputs = {},
                    int64_t budget = std::numeric_limits<int64_t>::max());
  /// The same within `budget`, or as near as the messages that cannot be left out allow, up to `limit`.
  ChatPrompt prompt_near(std::span<const ChatMessage> messages, const TemplateInputs& inputs, int64_t budget,
                         int64_t limit);
  /// As transformers' apply_chat_template gives it, with special tokens by their names.
  std::string text(std::span<const ChatMessage> messages, const TemplateInputs& inputs,
                   bool adds_generation_prompt);

  /// For ConversationOptions::features.
  TemplateFeatures features() const { return {}; }
  /// Texts that end a reply, as stop_ids() do.
  const std::vector<std::string>& stop_strings() const { return chat_.stop_strings; }
  /// Whether white space at the start of a generated reply is the template's.
  bool strips_reply_start() const { return chat_.output_lstrip; }
  /// A generated reply without the text that the template itself puts before the end of a turn.
  std::string_view without_suffix(std::string_view reply) const;
  const ChatTemplate& chat_template() const { return chat_; }
  /// The ids of the template's stop tokens.
  std::vector<TokenId> stop_ids() const;
  /// The first of those, or else EOS.
  std::optional<TokenId> end_of_turn() const;
  /// The tokenizer's EOS, unless it has none or the assistant's suffix already holds it.
  std::optional<TokenId> closing_eos() const;

 private:
  /// A conversation is a list of parts. They are encoded apart, so that no token spans two of them, but each
  /// knows what precedes it.
  using Parts = std::vector<ChatSegments>;

  struct Encoded {
    std::vector<TokenId> ids;
    std::vector<int64_t> starts;  // of each part, and then the end
  };

  ChatExample example(std::span<const ChatMessage> messages);
  /// The default system message, where it applies.
  Parts opening(std::span<const ChatMessage> messages) const;
  /// `lead` goes before the content of a user's message, which takes it.
  ChatSegments part_of(const ChatMessage& message, bool is_first, std::string& lead) const;
  void apply_lstrip(Parts& parts) const;
  /// After BOS, where the template has it.
  Encoded encode(Parts parts);

  ChatTemplate chat_;
  Tokenizer tokenizer_;
  Encoder encoder_;
  std::unordered_map<std::string, TokenId> special_ids_;
};

}  // namespace dew
