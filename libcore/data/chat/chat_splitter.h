#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <unordered_map>

#include "data/chat/chat_packer.h"
#include "data/chat/conversation_spool.h"
#include "data/splits/splitting.h"

namespace dew {

/// By index in kSplitNames.
using ChatPackers = std::map<size_t, ChatPacker>;

/// Assigns whole conversations to splits. They are spooled until the hash has given every split one, since
/// otherwise the split falls back to position.
class ChatSplitter {
 public:
  struct Rules {
    Ratios ratios;
    SplitBy method = SplitBy::document;
    int64_t spool_bytes = 0;     // held in memory
    bool keeps_repeats = false;  // records with one digest differ, as the pairs of one prompt do
  };

  /// `packers` has each of the ratios' splits.
  ChatSplitter(const AtomicFolder& folder, Rules rules, ChatPackers& packers);

  /// `digest` is the seeded hash of its content.
  void add(StoredConversation conversation, const Sha256::Digest& digest);

  /// Whether finish() will fill every split.
  bool has_enough() const;
  /// Returns the method used. A fallback to position drops duplicates, or keeps them with their first.
  SplitBy finish();

 private:
  struct Assignment {
    uint64_t split = 0;
    uint64_t is_repeat = 0;
    int64_t place = 0;  // among the distinct digests
  };

  bool fills_every_split() const;

  Rules rules_;
  ChatPackers& packers_;
  ConversationSpool<Assignment> waiting_;
  std::unordered_map<uint64_t, int64_t> places_;  // of the spooled conversations, by their hashes
  int64_t distinct_ = 0;
  std::array<int64_t, kSplitNames.size()> assigned_{};
};

}  // namespace dew
