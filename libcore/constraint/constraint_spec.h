#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace dew {

/// What the whole of an output must match, as a flag or a line of a batch gives it.
struct ConstraintSpec {
  enum class Kind : uint8_t { json_schema, json_object, regex, choice };

  Kind kind = Kind::json_object;
  std::string text;                  // the schema as JSON, or the pattern
  std::vector<std::string> choices;  // of `choice`
  std::string source;                // what errors call it: "--regex", a file, or "FILE: line 3: json_schema"
};

}  // namespace dew
