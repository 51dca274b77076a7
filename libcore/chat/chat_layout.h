#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "chat/chat_message.h"
#include "chat/chat_segments.h"

namespace dew {

struct ChatExample {
  std::vector<TokenId> ids;
  std::vector<uint8_t> weights;  // the loss mask: for each of `ids`, 1 if it is a target
  std::vector<int64_t>
      reply_ends;  // the count of ids up to the end of each learnt reply, without the last EOS
  /// Whether thinking is on, if the template has that switch and its own variables leave it open.
  std::optional<bool> thinks;
};

struct ChatPrompt {
  std::vector<TokenId> ids;
  int64_t dropped = 0;  // how many of the messages after the leading system messages were left out
};

/// What is the same for every conversation.
struct ChatTraits {
  TemplateFeatures features;
  std::vector<TokenId> stop_ids;
  std::vector<std::string> stop_strings;
  std::string reply_suffix;  // the template's text between a reply and the token that ends it
  bool strips_reply_start = false;
  bool starts_with_bos = false;
  std::optional<TokenId> closing_eos;
};

/// A template of either kind, bound to a tokenizer. Immutable. ChatEncoder describes the functions.
class ChatLayout {
 public:
  using Messages = std::span<const ChatMessage>;

  virtual ~ChatLayout() = default;

  virtual const ChatTraits& traits() const = 0;
  virtual std::string text(Messages messages, const TemplateInputs& inputs,
                           bool adds_generation_prompt) const = 0;
  /// `is_learnt` has a flag for each reply.
  virtual std::vector<ChatExample> examples(Messages messages, const TemplateInputs& inputs,
                                            const std::vector<bool>& is_learnt,
                                            PartEncoder& encoder) const = 0;
  /// The longest that fits, or else the shortest. There is at least one message.
  virtual ChatPrompt prompt(Messages messages, const TemplateInputs& inputs, int64_t budget,
                            PartEncoder& encoder) const = 0;
};

}  // namespace dew
