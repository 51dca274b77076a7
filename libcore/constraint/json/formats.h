#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "constraint/regex/dfa.h"

namespace dew::grammar {

/// The strings that dew writes for a value of `format`. Every validator takes them, and some take more.
struct StringFormat {
  std::string pattern;  // of the whole string
  int64_t max_length = kEndless;
};

std::optional<StringFormat> string_format(std::string_view name);

}  // namespace dew::grammar
