#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "io/file/file.h"

struct ssl_ctx_st;

namespace dew::test {

struct HttpRequest {
  std::string target;
  std::map<std::string, std::string> headers;  // by their names as sent
};

struct HttpReply {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  bool declares_length = true;
  size_t sent_bytes = std::string::npos;  // of the body, before the connection is closed
  bool hangs = false;                     // after those bytes, until the client leaves
};

/// An HTTP/1.1 server on a free port of 127.0.0.1, which answers one request at a time.
class LoopbackServer {
 public:
  using Handler = std::function<HttpReply(const HttpRequest&)>;

  /// With `certificate`, it speaks TLS, and writes its self-signed certificate there.
  explicit LoopbackServer(Handler handler, const std::optional<Path>& certificate = std::nullopt);
  ~LoopbackServer();

  std::string url() const;
  /// Those since the last call.
  std::vector<HttpRequest> take_requests();

 private:
  void serve();
  void answer(const File& connection);

  Handler handler_;
  std::shared_ptr<ssl_ctx_st> tls_;
  File listener_;
  int port_ = 0;
  std::mutex mutex_;
  std::vector<HttpRequest> requests_;
  std::thread thread_;
};

}  // namespace dew::test
