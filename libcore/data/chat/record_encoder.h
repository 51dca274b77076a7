#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "chat/chat_encoder.h"
#include "data/chat/chat_packer.h"
#include "data/chat/chat_windowing.h"
#include "io/documents/record_reader.h"
#include "io/file/sha256.h"

namespace dew {

/// Counts of examples by ChatExample::thinks.
struct ThinkingCounts {
  int64_t on = 0;
  int64_t off = 0;
};

struct EncodedRecord {
  std::string error;        // the error, with the record's location
  int64_t full_length = 0;  // in ids, before truncation
  int64_t longest = 0;      // of its examples, before truncation
  int64_t min_length = 0;   // the least room in which some of it is kept
  ThinkingCounts thinking;  // of the examples in `kept`
  StoredConversation kept;  // empty where it is skipped
  bool is_tie = false;      // a pair whose sides are the same
  Sha256::Digest digest{};  // decides its split
  UnlearntReplies unlearnt;
  std::vector<std::string> ignored_keys;
  std::string framing_token;  // a special token that a message starts or ends with
};

/// Turns a record into the ids of a conversation, or of a preference pair. Each thread has its own, aligned
/// against false sharing.
class alignas(64) RecordEncoder {
 public:
  /// `options` must outlive it.
  RecordEncoder(const Tokenizer& tokenizer, ChatEncoder encoder, const ChatDatasetOptions& options);

  /// A bad record is a result with an error.
  EncodedRecord encode(const Record& record);

 private:
  EncodedRecord encode(Conversation conversation);
  EncodedRecord encode(Preference pair);
  /// Adds an example to `result`, as much of it as fits.
  void add(ChatExample example, EncodedRecord& result) const;
  int64_t cut_to_fit(ChatExample& example) const;
  Sha256::Digest digest_of(std::span<const ChatMessage> messages) const;
  std::string framing_token(std::span<const ChatMessage> messages) const;

  const ChatDatasetOptions& options_;
  ChatEncoder encoder_;
  ConversationOptions reading_;
  int64_t room_;  // the most ids of an example
  int64_t id_bytes_;
  std::vector<std::string> special_names_;
};

}  // namespace dew
