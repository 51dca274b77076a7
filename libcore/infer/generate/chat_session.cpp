#include "infer/generate/chat_session.h"

#include <span>

namespace dew {

Request ChatSession::ask(std::string text) {
  std::vector<ChatMessage> all = messages_;
  all.push_back({ChatRole::user, std::move(text)});
  std::span<const ChatMessage> kept = all;
  if (const int64_t budget = requests_.budget(settings_); requests_.tokens_in(kept) > budget) {
    while (kept.size() > 1 && requests_.tokens_in(kept) > budget * 3 / 4) kept = kept.subspan(2);
  }
  Request request = requests_.make(kept, settings_);
  request.dropped_messages = std::ssize(all) - std::ssize(kept);
  asked_.assign(kept.begin(), kept.end());
  return request;
}

void ChatSession::record(ChatMessage reply) {
  messages_ = asked_;
  messages_.push_back(std::move(reply));
}

bool ChatSession::undo() {
  if (messages_.empty()) return false;
  messages_.resize(messages_.size() - 2);
  ++settings_.seed;
  return true;
}

void ChatSession::clear() {
  messages_.clear();
  ++settings_.seed;
}

}  // namespace dew
