#pragma once

#include <span>
#include <string>
#include <string_view>

#include "chat/chat_encoder.h"
#include "chat/chat_message.h"
#include "chat/reply_format.h"
#include "tokenizer/tokenizer.h"

namespace dew {

/// Splits a reply into reasoning, content and tool calls, and drops the white space beside their markers.
/// Unclosed reasoning is reasoning. If any call is malformed or cut short, all after the reasoning is
/// content. `tools`, as TemplateInputs has them, say which values are strings where the format does not.
/// Calls that no marker opens must be of these tools.
ChatMessage parse_reply(const ReplyFormat& format, std::string_view reply, const std::string& tools,
                        bool starts_in_reasoning = false);

/// The same for what a model generates. Immutable. Making one runs the template about ten times.
class ReplyParser {
 public:
  ReplyParser(const ChatEncoder& encoder, Tokenizer tokenizer);

  /// `text` is what `ids` decode to without special tokens. It may lack white space at their start, and
  /// anything at their end, such as a stop string. The end of `prompt` tells whether reasoning is already
  /// open.
  ChatMessage parse(std::span<const TokenId> prompt, std::span<const TokenId> ids, std::string_view text,
                    const TemplateInputs& inputs = {}) const;
  /// For a reply on record, in which any special token is spelt out.
  ChatMessage parse(std::string_view reply, const TemplateInputs& inputs = {}) const;

  /// One that leaves tool calls in the content.
  ReplyParser without_calls() const {
    ReplyParser parser = *this;
    parser.format_.calls.reset();
    return parser;
  }

 private:
  /// `text` with those special tokens of `ids` that the format has.
  std::string with_markers(std::span<const TokenId> ids, std::string_view text) const;

  ReplyFormat format_;
  Tokenizer tokenizer_;
};

}  // namespace dew
