#pragma once

#include <cstdint>

#include "chat/jinja/text.h"

namespace dew::jinja {

/// Python's methods of the same names.
enum class Casing : uint8_t { lower, upper, capitalize, title };

Text change_case(const Text& text, Casing casing);
/// Python's islower() or isupper().
bool has_case(const Text& text, Casing casing);

}  // namespace dew::jinja
