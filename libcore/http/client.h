#pragma once

#include <memory>

#include "http/transport.h"

namespace dew::http {

struct ClientOptions {
  std::string server;             // a URL, to which paths are appended
  std::string server_source;      // the option or variable that gave it, for messages
  std::string token;              // or empty
  std::string scheme = "Bearer";  // of the token
  int64_t retries = 6;            // in a row, with no new byte between them
  int64_t timeout_seconds = 30;
};

/// Follows redirects and retries what may pass. The token goes to the server's origin alone.
///
/// A refusal such as a 404 is returned, with the start of its body, for the caller to explain. Other failures
/// are DataErrors that start with `subject`.
class Client {
 public:
  /// Throws a UsageError unless the server's URL is http or https.
  explicit Client(ClientOptions options);

  const std::string& origin() const { return server_.origin; }

  /// `path` starts with a slash, is percent-encoded, and may have a query.
  Url url_of(const std::string& path) const;
  /// Where a link or redirect in the response from `base` leads. Refuses to leave https for http.
  Url follow(const Url& base, const std::string& reference, const std::string& subject) const;

  Response get(const Url& url, int64_t max_bytes, const std::string& subject);

  struct Upload {
    std::string method;  // POST or PUT
    std::string_view content_type;
    std::string_view body;
    bool may_repeat = true;  // false where a second arrival would do it twice
  };
  /// Follows no redirect, so that the body goes to the server alone.
  Response send(const Url& url, const Upload& upload, int64_t max_bytes, const std::string& subject);

  /// Hands `write` the bytes from `offset` up to `size`, each once and in order, however often the transfer
  /// breaks.
  Response download(const Url& url, int64_t offset, int64_t size, FunctionRef<void(std::string_view)> write,
                    const std::string& subject);

  /// A server's words for a message: short, on one line, and without the token or any URL's query.
  std::string sanitized(std::string text) const;

 private:
  /// One request and its redirects. `receive` gets only the body of a success.
  std::optional<Failure> attempt(const Request& wanted, Response& response,
                                 FunctionRef<void(std::string_view)> receive, const std::string& subject);
  Response read_whole(const Request& request, int64_t most_retries, int64_t max_bytes,
                      const std::string& subject);

  ClientOptions options_;
  std::unique_ptr<Transport> transport_;
  Url server_;
};

/// Without the white space around it. Throws a UsageError that names `source` unless a header can hold it.
std::string checked_token(std::string token, const std::string& source);

/// Percent-encodes all but the unreserved characters and those in `kept`.
std::string percent_encoded(std::string_view text, std::string_view kept = "");

}  // namespace dew::http
