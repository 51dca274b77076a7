#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "data/chat/chat_packer.h"
#include "data/store/spool.h"

namespace dew {

/// A FIFO queue of conversations that spills to disk. Each has a `Tag`, which is stored as its bytes.
template <class Tag>
class ConversationSpool {
 public:
  ConversationSpool(const AtomicFolder& folder, int64_t memory_bytes) : spool_(folder, memory_bytes) {}

  bool empty() const { return spool_.size() == 0; }

  void push(const StoredConversation& conversation, const Tag& tag) {
    const Header header{std::ssize(conversation.ids), conversation.length(), std::ssize(conversation.breaks),
                        tag};
    spool_.push(bytes_of(std::span(&header, 1)));
    spool_.push(conversation.ids);
    spool_.push(conversation.weights);
    spool_.push(bytes_of(std::span(conversation.breaks)));
  }

  std::pair<StoredConversation, Tag> pop() {
    Header header;
    spool_.pop(sizeof header).copy(writable_bytes_of(std::span(&header, 1)).data(), sizeof header);
    StoredConversation conversation{.ids = spool_.pop(header.id_bytes), .weights = spool_.pop(header.length)};
    conversation.breaks.resize(header.breaks);
    const std::span<char> breaks = writable_bytes_of(std::span(conversation.breaks));
    spool_.pop(std::ssize(breaks)).copy(breaks.data(), breaks.size());
    return {std::move(conversation), header.tag};
  }

 private:
  struct Header {
    int64_t id_bytes = 0;
    int64_t length = 0;
    int64_t breaks = 0;
    Tag tag{};
  };

  Spool spool_;
};

}  // namespace dew
