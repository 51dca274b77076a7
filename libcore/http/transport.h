#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

// Single exchanges with a server. libcurl and the thirty libraries behind it are in a module, which
// implements this.
namespace dew::http {

struct Url {
  std::string text;    // may hold a password or a signature, so messages give the origin instead
  std::string origin;  // scheme://host, and :port unless it is the scheme's own
};

struct Request {
  Url url;
  std::vector<std::string> headers;  // each as "Name: value"
  int64_t timeout_seconds = 0;       // for connecting, and for a stall
  std::string method = "GET";
  std::string_view body;
};

struct Response {
  std::string origin;  // of the server that answered
  int status = 0;
  std::map<std::string, std::string> headers;  // by their names in lower case
  int64_t retry_after_seconds = 0;
  std::string body;

  bool ok() const { return status >= 200 && status < 300; }
  /// Empty where there is none.
  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

struct Failure {
  std::string cause;
  bool is_certificate = false;  // so that trying again cannot help
};

class Transport {
 public:
  virtual ~Transport() = default;

  /// `reference`, which may be relative to a non-empty `base`. Nothing unless it is an http or https URL.
  virtual std::optional<Url> resolve(const std::string& base, const std::string& reference) const = 0;

  /// Follows no redirect. The response has its status and headers before `receive` gets the first piece of
  /// the body. That may throw, or return false to end the exchange without a failure.
  virtual std::optional<Failure> perform(const Request& request, Response& response,
                                         FunctionRef<bool(std::string_view)> receive) = 0;
};

/// The module's one symbol. The caller owns the result.
extern "C" Transport* dew_new_transport();

}  // namespace dew::http
