#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Readers of headers' values.
namespace dew::http {

/// The number, not negative, that follows the first `marker`.
std::optional<int64_t> number_after(std::string_view value, std::string_view marker);

/// The target that a Link header gives as rel="next".
std::optional<std::string> next_link(std::string_view value);

}  // namespace dew::http
