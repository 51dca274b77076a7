#include "http/client.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/error.h"
#include "base/units.h"
#include "base/version.h"
#include "http/headers.h"
#include "http/retries.h"
#include "http/transport_module.h"

namespace dew::http {
namespace {

constexpr int kMaxRedirects = 10;
constexpr size_t kMaxRefusalBytes = 64'000;
constexpr size_t kMaxQuotedBytes = 300;

bool is_redirect(const Response& response) {
  return response.status >= 300 && response.status < 400 && response.headers.contains("location");
}

/// Where in a file of `size` bytes the body starts. A server may ignore the range, and send all of it.
int64_t start_of_body(const Response& response, int64_t offset, int64_t size, const std::string& subject) {
  const bool is_part = response.status == 206;
  const std::string range = response.header("content-range");
  const std::optional<int64_t> start = is_part ? number_after(range, "bytes ") : 0;
  const std::optional<int64_t> total =
      is_part ? number_after(range, "/") : number_after(response.header("content-length"), "");
  if (total.value_or(size) != size) {
    throw DataError("{}: should have {} bytes, but {} offers {}; a proxy or mirror may be at fault", subject,
                    size, response.origin, *total);
  }
  if (!start || *start > offset) {
    throw DataError("{}: {} sent another range than was asked for; a proxy or mirror may be at fault",
                    subject, response.origin);
  }
  return *start;
}

}  // namespace

Client::Client(ClientOptions options) : options_(std::move(options)), transport_(load_transport()) {
  const std::optional<Url> server = transport_->resolve("", options_.server);
  if (!server || server->text.find_first_of("?#") != std::string::npos)
    throw UsageError("{}: must be an http:// or https:// URL with no query", options_.server_source);
  server_ = *server;
  server_.text.erase(server_.text.find_last_not_of('/') + 1);
}

Url Client::url_of(const std::string& path) const {
  return {.text = server_.text + path, .origin = server_.origin};
}

Url Client::follow(const Url& base, const std::string& reference, const std::string& subject) const {
  const std::optional<Url> target = transport_->resolve(base.text, reference);
  if (!target) throw DataError("{}: {} points to what is not an http or https URL", subject, base.origin);
  if (base.origin.starts_with("https:") && !target->origin.starts_with("https:")) {
    throw DataError("{}: {} points to {}, which is not encrypted, so dew does not follow", subject,
                    base.origin, target->origin);
  }
  return *target;
}

Response Client::get(const Url& url, int64_t max_bytes, const std::string& subject) {
  return read_whole({.url = url}, options_.retries, max_bytes, subject);
}

Response Client::send(const Url& url, const Upload& upload, int64_t max_bytes, const std::string& subject) {
  const Request request{.url = url,
                        .headers = {fmt::format("Content-Type: {}", upload.content_type)},
                        .method = upload.method,
                        .body = upload.body};
  return read_whole(request, upload.may_repeat ? options_.retries : 0, max_bytes, subject);
}

Response Client::read_whole(const Request& request, int64_t most_retries, int64_t max_bytes,
                            const std::string& subject) {
  for (Retries retries(most_retries, subject);;) {
    Response response;
    const auto receive = [&](std::string_view bytes) {
      response.body += bytes;
      if (std::ssize(response.body) <= max_bytes) return;
      throw DataError("{}: the answer of {} is larger than the limit of {}", subject, response.origin,
                      format_bytes(max_bytes));
    };
    const std::optional<Failure> failure = attempt(request, response, receive, subject);
    if (!retries.wait_if_transient(response, failure)) return response;
  }
}

Response Client::download(const Url& url, int64_t offset, int64_t size,
                          FunctionRef<void(std::string_view)> write, const std::string& subject) {
  for (Retries retries(options_.retries, subject);;) {
    Response response;
    std::optional<int64_t> position;  // in the file, of the body's next byte
    const auto receive = [&](std::string_view bytes) {
      if (!position) position = start_of_body(response, offset, size, subject);
      if (std::ssize(bytes) > size - *position)
        throw DataError("{}: {} sent more than the {} bytes that it should have", subject, response.origin,
                        size);
      const int64_t repeated = std::min(offset - *position, std::ssize(bytes));
      *position += std::ssize(bytes);
      bytes.remove_prefix(repeated);
      if (bytes.empty()) return;
      write(bytes);
      offset += std::ssize(bytes);
      retries.reset();
    };
    std::vector<std::string> headers;
    if (offset > 0) headers.push_back(fmt::format("Range: bytes={}-", offset));
    std::optional<Failure> failure = attempt({.url = url, .headers = headers}, response, receive, subject);
    if (response.ok() && offset == size) return response;
    if (response.ok() && !failure) failure = Failure{.cause = "the transfer ended early"};
    if (!retries.wait_if_transient(response, failure)) return response;
  }
}

std::string Client::sanitized(std::string text) const {
  const std::string& token = options_.token;
  size_t at = 0;
  while (!token.empty() && (at = text.find(token, at)) != std::string::npos) {
    text.replace(at, token.size(), "***");
    at += 3;
  }
  for (at = 0; (at = text.find('?', at)) != std::string::npos;) {
    ++at;
    text.erase(at, text.find(' ', at) - at);
  }
  if (text.size() > kMaxQuotedBytes) text = text.substr(0, kMaxQuotedBytes) + "...";
  std::ranges::replace_if(
      text, [](unsigned char byte) { return std::isspace(byte) != 0; }, ' ');
  return text;
}

std::optional<Failure> Client::attempt(const Request& wanted, Response& response,
                                       FunctionRef<void(std::string_view)> receive,
                                       const std::string& subject) {
  const auto sort_body = [&](std::string_view bytes) {
    if (response.ok()) {
      receive(bytes);
      return true;
    }
    response.body += bytes;
    return response.body.size() < kMaxRefusalBytes;
  };
  Url url = wanted.url;
  bool sends_token = !options_.token.empty();
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    // It stays off on the way back, or another host could choose what is requested with it.
    sends_token = sends_token && url.origin == server_.origin;
    Request request = wanted;
    request.url = url;
    request.timeout_seconds = options_.timeout_seconds;
    request.headers.push_back(fmt::format("User-Agent: dew/{}", version()));
    if (sends_token)
      request.headers.push_back(fmt::format("Authorization: {} {}", options_.scheme, options_.token));
    std::optional<Failure> failure = transport_->perform(request, response, sort_body);
    if (failure) failure->cause = sanitized(failure->cause);
    if (failure || !is_redirect(response) || request.method != "GET") return failure;
    url = follow(url, response.header("location"), subject);
  }
  throw DataError("{}: {} redirects more than {} times", subject, response.origin, kMaxRedirects);
}

std::string checked_token(std::string token, const std::string& source) {
  token.erase(token.find_last_not_of(" \t\r\n") + 1);
  token.erase(0, token.find_first_not_of(" \t\r\n"));
  // A line break would start another header.
  if (std::ranges::any_of(token, [](unsigned char byte) { return byte <= ' ' || byte > '~'; }))
    throw UsageError("{}: must hold one access token, which is ASCII without spaces", source);
  return token;
}

std::string percent_encoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char byte : text) {
    const auto code = static_cast<unsigned char>(byte);
    const bool is_plain = (code < 128 && std::isalnum(code) != 0) ||
                          std::string_view("-._~").find(byte) != std::string_view::npos ||
                          kept.find(byte) != std::string_view::npos;
    encoded += is_plain ? std::string(1, byte) : fmt::format("%{:02X}", code);
  }
  return encoded;
}

}  // namespace dew::http
