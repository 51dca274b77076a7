#pragma once

#include <string_view>

#include "chat/jinja/syntax.h"

namespace dew::jinja {

/// Leaves the variables without slots; resolve_variables() gives them those.
Syntax parse_template(std::string_view source);

}  // namespace dew::jinja
