#include "http/retries.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>

#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "base/units.h"
#include "http/headers.h"

namespace dew::http {
namespace {

constexpr double kFirstBackoffSeconds = 0.5;
constexpr double kMaxBackoffSeconds = 30;
constexpr double kMaxRequestedSeconds = 600;

bool is_transient_status(int status) {
  return status == 408 || status == 429 || (status >= 500 && status != 501);
}

double requested_seconds(const Response& response) {
  // RateLimit, as in `"api";r=0;t=55`, also comes with answers that are within the limit.
  const int64_t reset =
      response.status == 429 ? number_after(response.header("ratelimit"), ";t=").value_or(0) : 0;
  return static_cast<double>(response.retry_after_seconds > 0 ? response.retry_after_seconds : reset);
}

}  // namespace

bool Retries::wait_if_transient(const Response& response, const std::optional<Failure>& failure) {
  if (!failure && !is_transient_status(response.status)) return false;
  const std::string problem =
      failure ? fmt::format("{}: {}: {}", subject_, response.origin, failure->cause)
              : fmt::format("{}: {} answered {}{}", subject_, response.origin, response.status,
                            response.status == 429 ? ", too many requests" : "");
  if (failure && failure->is_certificate)
    throw DataError("{}; name the certificates to trust in CURL_CA_BUNDLE or SSL_CERT_FILE", problem);

  const double requested = requested_seconds(response);
  if (requested > kMaxRequestedSeconds)
    throw DataError("{}, and asks for a wait of {}; try again then", problem, format_duration(requested));
  if (used_ == limit_) {
    throw DataError("{}; gave up after {}; {}", problem, counted(used_ + 1, "attempt"),
                    failure ? "check the network and any proxy" : "try again later");
  }
  const double backoff = std::min(kFirstBackoffSeconds * std::exp2(used_++), kMaxBackoffSeconds);
  const double seconds = std::max(backoff, requested);
  console::warn("{}; trying again in {}", problem, format_duration(seconds));
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  return true;
}

}  // namespace dew::http
