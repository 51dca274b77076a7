#include "http/headers.h"

#include <charconv>

namespace dew::http {

std::optional<int64_t> number_after(std::string_view value, std::string_view marker) {
  const size_t at = value.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  value.remove_prefix(at + marker.size());
  int64_t number = -1;
  std::from_chars(value.data(), value.data() + value.size(), number);
  return number < 0 ? std::nullopt : std::optional(number);
}

std::optional<std::string> next_link(std::string_view value) {
  constexpr size_t kNone = std::string_view::npos;
  for (size_t open = value.find('<'); open != kNone;) {
    const size_t close = value.find('>', open);
    if (close == kNone) break;
    const size_t following = value.find('<', close);
    const std::string_view parameters = value.substr(close, following - close);
    if (parameters.find("rel=\"next\"") != kNone || parameters.find("rel=next") != kNone)
      return std::string(value.substr(open + 1, close - open - 1));
    open = following;
  }
  return std::nullopt;
}

}  // namespace dew::http
