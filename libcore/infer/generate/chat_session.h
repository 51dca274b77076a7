#pragma once

#include <string>
#include <utility>
#include <vector>

#include "infer/generate/chat_requests.h"

namespace dew {

/// An ongoing conversation. Each request extends the one before, so a Generator that serves them all computes
/// only the new tokens.
class ChatSession {
 public:
  /// `requests` must outlive it.
  ChatSession(ChatRequests& requests, RequestSettings settings)
      : requests_(requests), settings_(std::move(settings)) {}

  /// The request for a reply to `text`. Nothing changes until record(). Once the context is full, it drops
  /// whole turns, more than it must, because each drop means recomputing the rest.
  Request ask(std::string text);
  /// The reply to the last ask().
  void record(ChatMessage reply);

  /// Forgets the last question and its reply. False if there is none.
  /// Both move to the next seed, so that the same question may get another reply.
  bool undo();
  void clear();

 private:
  ChatRequests& requests_;
  RequestSettings settings_;
  std::vector<ChatMessage> messages_;  // questions and replies in turn
  std::vector<ChatMessage> asked_;     // those that are kept, and the last question
};

}  // namespace dew
