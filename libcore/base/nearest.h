#pragma once

#include <span>
#include <string>
#include <string_view>

namespace dew {

/// The candidate that is the fewest edits away from a mistyped word; empty where there is no candidate
/// within `furthest`, which is the edits as a share of both words' letters.
std::string nearest_word(std::string_view word, std::span<const std::string> candidates, double furthest = 1);

}  // namespace dew
