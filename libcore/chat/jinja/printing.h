#pragma once

#include <optional>
#include <string>

#include "chat/jinja/text.h"
#include "chat/jinja/value.h"

// Values as text, byte for byte as Python writes them.
namespace dew::jinja {

/// Python's str(), except that Markup stays Markup.
Text to_str(const Value& value);
Text to_repr(const Value& value);

/// The arguments of Python's json.dumps().
struct JsonStyle {
  bool escapes_non_ascii = false;
  std::optional<Text> indent;
  Text after_element{", "};
  Text after_key{": "};
  bool sorts_keys = false;
};

Text to_json(const Value& value, const JsonStyle& style);

}  // namespace dew::jinja
