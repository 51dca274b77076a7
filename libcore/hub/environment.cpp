#include "hub/environment.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/environment.h"
#include "base/error.h"
#include "base/printable.h"
#include "io/file/file.h"

namespace dew::hub {
namespace {

constexpr int64_t kMaxTokenBytes = 16'000;
constexpr int64_t kMaxTimeoutSeconds = 86'400;

/// Where `hf auth login` stores the token.
Path token_file() {
  const std::string home = variable_or("HOME");
  const std::string cache = variable_or("XDG_CACHE_HOME", "~/.cache");
  const std::string path =
      variable_or("HF_TOKEN_PATH", variable_or("HF_HOME", cache + "/huggingface") + "/token");
  return path.starts_with("~/") ? home + path.substr(1) : path;
}

int64_t timeout_seconds(int64_t otherwise) {
  const std::string text = variable_or("HF_HUB_DOWNLOAD_TIMEOUT", std::to_string(otherwise));
  int64_t seconds = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, seconds).ptr != end || seconds < 1)
    throw UsageError("HF_HUB_DOWNLOAD_TIMEOUT: must be a whole number of seconds above 0, not {}",
                     shown(text));
  return std::min(seconds, kMaxTimeoutSeconds);
}

}  // namespace

Environment read_environment() {
  http::ClientOptions client{.server = variable_or("HF_ENDPOINT", "https://huggingface.co"),
                             .server_source = "HF_ENDPOINT"};
  client.timeout_seconds = timeout_seconds(client.timeout_seconds);
  std::string source = "HF_TOKEN";
  client.token = http::checked_token(variable_or("HF_TOKEN"), source);
  std::error_code unreachable;
  if (const Path file = token_file(); client.token.empty() && exists(file, unreachable)) {
    source = file;
    client.token = http::checked_token(read_file(file, kMaxTokenBytes), source);
  }
  return {.client = client, .token_source = client.token.empty() ? "" : source};
}

}  // namespace dew::hub
