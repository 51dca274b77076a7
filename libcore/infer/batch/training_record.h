#pragma once

#include <string>

#include "infer/generate/chat_requests.h"

namespace dew {

/// A record of a file of conversations, and what was read from it.
struct AnsweredRecord {
  const Json& record;
  const ChatLine& line;
  const ConversationOptions& options;
  bool is_text_row = false;
};

/// The conversation with a new last reply, as a line of JSON that read_conversation() reads back with no
/// options. A reply that `is_cut` is marked as one not to learn.
std::string training_record(const AnsweredRecord& source, const ChatEncoder& encoder,
                            const ChatMessage& reply, bool is_cut);

}  // namespace dew
