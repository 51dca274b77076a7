#pragma once

#include <optional>
#include <string_view>

#include "io/json/json.h"

// The values of a tool call's arguments, as models write them.
namespace dew {

/// Each takes one value off the start of `text`, or else changes nothing.
std::optional<Json> take_json(std::string_view& text);
/// Also reads Python's strings, True, False and None, keys without quotes, and strings between two of
/// `quote`, which have no escapes.
std::optional<Json> take_literal(std::string_view& text, std::string_view quote = "");

/// The value that bare text stands for. It is a string unless it spells a value of another type that the
/// parameter's JSON schema allows. A null `schema` allows any.
Json typed_by_schema(std::string_view text, const Json& schema);

}  // namespace dew
