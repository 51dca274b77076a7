#pragma once

#include <string_view>

namespace dew {

/// Without the white space at its start, its end or both, as Python's strip() and Jinja's trim see it.
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);
std::string_view without_outer_space(std::string_view text);

/// What is left of the text before a token with lstrip, and after one with rstrip. They take Unicode's
/// White_Space, which is a little less.
std::string_view before_lstrip(std::string_view text);
std::string_view after_rstrip(std::string_view text);

}  // namespace dew
