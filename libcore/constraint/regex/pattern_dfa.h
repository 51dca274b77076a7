#pragma once

#include <cstdint>
#include <string_view>

#include "constraint/regex/dfa.h"
#include "constraint/regex/pattern_syntax.h"

namespace dew::grammar {

/// Whether a pattern must match a whole text, or any part of it as in JSON Schema.
enum class Extent : uint8_t { whole, part };

/// Throws a RegexError or OverBudget.
SharedDfa compile_pattern(std::string_view pattern, Extent extent, Reading reading, Budget& budget);

}  // namespace dew::grammar
