#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dew {

/// A form that two JSON texts share exactly if they hold the same value: members are sorted, and numbers are
/// compared by all their digits. Nothing unless `text` is strict JSON of at most kMaxJsonDepth levels.
std::optional<std::string> canonical_json(std::string_view text);

}  // namespace dew
