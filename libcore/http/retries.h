#pragma once

#include <utility>

#include "http/transport.h"

namespace dew::http {

/// Whether and when to repeat one request: with exponential backoff, or later if the server asks.
class Retries {
 public:
  Retries(int64_t limit, std::string subject) : limit_(limit), subject_(std::move(subject)) {}

  /// Returns false where the response is final. Otherwise warns and sleeps, or gives up with a DataError.
  bool wait_if_transient(const Response& response, const std::optional<Failure>& failure);

  /// Call on progress, so that a long transfer outlasts any number of breaks.
  void reset() { used_ = 0; }

 private:
  int64_t limit_;
  int64_t used_ = 0;
  std::string subject_;
};

}  // namespace dew::http
