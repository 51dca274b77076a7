#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <exception>
#include <memory>
#include <new>

#include "base/ascii.h"
#include "http/transport.h"

namespace dew::http {
namespace {

/// A transfer that is slower than this for the whole timeout has stalled.
constexpr long kStallBytesPerSecond = 100;

template <auto free_function>
struct Free {
  void operator()(auto* pointer) const { free_function(pointer); }
};

std::string part_of(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  curl_url_get(url, part, &text, flags);
  const std::unique_ptr<char, Free<curl_free>> owner(text);
  return text == nullptr ? "" : text;
}

/// libcurl reads the proxy variables itself, but leaves these to the curl program.
void use_certificate_variables(CURL* handle) {
  const auto use = [&](const char* variable, CURLoption option) {
    const char* path = std::getenv(variable);
    const bool is_set = path != nullptr && *path != '\0';
    if (is_set) curl_easy_setopt(handle, option, path);
    return is_set;
  };
  if (use("CURL_CA_BUNDLE", CURLOPT_CAINFO)) return;
  use("SSL_CERT_FILE", CURLOPT_CAINFO);
  use("SSL_CERT_DIR", CURLOPT_CAPATH);
}

/// What libcurl's callbacks share.
struct Exchange {
  CURL* handle;
  Response& response;
  FunctionRef<bool(std::string_view)> receive;
  bool was_ended = false;
  std::exception_ptr exception;  // which must not pass through libcurl
};

size_t on_header(char* bytes, size_t /*one*/, size_t size, void* state) {
  const Exchange& exchange = *static_cast<Exchange*>(state);
  const std::string_view line(bytes, size);
  if (line.starts_with("HTTP/")) exchange.response.headers.clear();  // those of an interim response
  long status = 0;
  curl_easy_getinfo(exchange.handle, CURLINFO_RESPONSE_CODE, &status);
  exchange.response.status = static_cast<int>(status);
  if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    std::string_view value = line.substr(0, line.find_last_not_of(" \t\r\n") + 1).substr(colon + 1);
    value.remove_prefix(std::min(value.find_first_not_of(" \t"), value.size()));
    std::string& joined = exchange.response.headers[ascii_lower_case(line.substr(0, colon))];
    joined.append(joined.empty() ? "" : ", ").append(value);
  }
  return size;
}

size_t on_body(char* bytes, size_t /*one*/, size_t size, void* state) {
  Exchange& exchange = *static_cast<Exchange*>(state);
  try {
    if (exchange.receive({bytes, size})) return size;
    exchange.was_ended = true;
  } catch (...) {
    exchange.exception = std::current_exception();
  }
  return 0;
}

class CurlTransport final : public Transport {
 public:
  CurlTransport() : handle_(curl_easy_init()) {
    CURL* handle = handle_.get();
    if (handle == nullptr) throw std::bad_alloc();
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, error_.data());
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, long{CURL_MAX_READ_SIZE});
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, kStallBytesPerSecond);
    curl_easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
    use_certificate_variables(handle);
  }

  std::optional<Url> resolve(const std::string& base, const std::string& reference) const override {
    const std::unique_ptr<CURLU, Free<curl_url_cleanup>> url(curl_url());
    if (!base.empty()) curl_url_set(url.get(), CURLUPART_URL, base.c_str(), 0);
    if (curl_url_set(url.get(), CURLUPART_URL, reference.c_str(), CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK)
      return std::nullopt;
    const std::string scheme = ascii_lower_case(part_of(url.get(), CURLUPART_SCHEME));
    if (scheme != "http" && scheme != "https") return std::nullopt;
    const std::string host = ascii_lower_case(part_of(url.get(), CURLUPART_HOST));
    const std::string port = part_of(url.get(), CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
    return Url{.text = part_of(url.get(), CURLUPART_URL),
               .origin = scheme + "://" + host + (port.empty() ? "" : ":" + port)};
  }

  std::optional<Failure> perform(const Request& request, Response& response,
                                 FunctionRef<bool(std::string_view)> receive) override {
    CURL* handle = handle_.get();
    std::unique_ptr<curl_slist, Free<curl_slist_free_all>> headers;
    for (const std::string& header : request.headers)
      headers.reset(curl_slist_append(headers.release(), header.c_str()));
    response = {.origin = request.url.origin};
    Exchange exchange{.handle = handle, .response = response, .receive = receive};
    curl_easy_setopt(handle, CURLOPT_URL, request.url.text.c_str());
    curl_easy_setopt(handle, CURLOPT_HTTPGET, 1L);  // undoes an earlier request's body
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request.method.c_str());
    if (request.method != "GET") {
      curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
      curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
    }
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, static_cast<long>(request.timeout_seconds));
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.timeout_seconds));
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, &exchange);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, &exchange);

    const CURLcode code = curl_easy_perform(handle);
    if (exchange.exception) std::rethrow_exception(exchange.exception);
    curl_off_t retry_after = 0;
    curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &retry_after);
    response.retry_after_seconds = retry_after;
    if (code == CURLE_OK || exchange.was_ended) return std::nullopt;
    return Failure{
        .cause = error_.front() != '\0' ? error_.data() : curl_easy_strerror(code),
        .is_certificate = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE};
  }

 private:
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<CURL, Free<curl_easy_cleanup>> handle_;  // keeps connections open between requests
};

}  // namespace

Transport* dew_new_transport() {
  return new CurlTransport();
}

}  // namespace dew::http
