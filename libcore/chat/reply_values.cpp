#include "chat/reply_values.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>

#include "base/error.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

/// Takes a string in either kind of quotes, and appends it in JSON's.
bool copy_quoted(std::string_view& text, std::string& json) {
  const char quote = text[0];
  json += '"';
  for (size_t at = 1; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == quote) {
      text.remove_prefix(at + 1);
      json += '"';
      return true;
    }
    if (byte == '\\' && at + 1 < text.size()) {
      const char escaped = text[++at];
      json += escaped == '\'' ? "'" : escaped == 'x' ? "\\u00" : std::string{'\\', escaped};
    } else if (byte == '"' || static_cast<uint8_t>(byte) < ' ') {
      json += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      json += byte;
    }
  }
  return false;
}

bool copy_verbatim(std::string_view& text, std::string_view quote, std::string& json) {
  const size_t end = text.find(quote, quote.size());
  if (end == std::string_view::npos) return false;
  json += to_line(text.substr(quote.size(), end - quote.size()));
  text.remove_prefix(end + quote.size());
  return true;
}

/// A number, a constant or a key.
bool copy_word(std::string_view& text, std::string& json) {
  const size_t end = std::min(text.find_first_of(",:[]{}()<\"'"), text.size());
  const std::string_view word = without_trailing_space(text.substr(0, end));
  if (text.substr(end).starts_with(':')) {
    json += to_line(word);
  } else {
    json += word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
  }
  text.remove_prefix(word.size());
  return !word.empty();
}

/// Takes one literal, and gives it with JSON's spelling. Its grammar is not checked.
std::optional<std::string> respell_as_json(std::string_view& text, std::string_view quote) {
  std::string json;
  int64_t open = 0;
  do {
    text = without_leading_space(text);
    if (text.empty()) return std::nullopt;
    bool is_copied = true;
    if (!quote.empty() && text.starts_with(quote)) {
      is_copied = copy_verbatim(text, quote, json);
    } else if (text[0] == '"' || text[0] == '\'') {
      is_copied = copy_quoted(text, json);
    } else if (std::string_view("[]{},:").find(text[0]) != std::string_view::npos) {
      open += text[0] == '[' || text[0] == '{' ? 1 : text[0] == ']' || text[0] == '}' ? -1 : 0;
      json += text[0];
      text.remove_prefix(1);
    } else {
      is_copied = copy_word(text, json);
    }
    if (!is_copied) return std::nullopt;
  } while (open > 0);
  return json;
}

std::optional<Json> take_value(std::string_view& text, std::string_view quote, bool is_strict) {
  std::string_view rest = text;
  const std::optional<std::string> json = respell_as_json(rest, quote);
  const std::string_view spelling = is_strict || !json ? text.substr(0, text.size() - rest.size()) : *json;
  // parse_json() would skip comments, and so lose them.
  if (!json || !Json::accept(spelling)) return std::nullopt;
  try {
    std::optional<Json> value = std::make_optional(parse_json(spelling, ""));
    text = rest;
    return value;
  } catch (const DataError&) {
    return std::nullopt;
  }
}

bool has_type_named(const Json& value, const Json& type) {
  if (type == "integer") return value.is_number();  // 2.0 is one, and 2.5 is no string either
  return type == value.type_name();
}

bool allows_type_of(const Json& schema, const Json& value) {
  if (!schema.is_object()) return true;
  const auto any_of = [](const Json& choices, const auto& test) {
    return std::any_of(choices.begin(), choices.end(), test);
  };
  if (schema.contains("type")) {
    return (value.is_null() && schema.contains("nullable") && schema["nullable"] == true) ||
           any_of(schema["type"], [&](const Json& type) { return has_type_named(value, type); });
  }
  for (const char* key : {"anyOf", "oneOf"}) {
    if (schema.contains(key))
      return any_of(schema[key], [&](const Json& one) { return allows_type_of(one, value); });
  }
  return !schema.contains("enum") || any_of(schema["enum"], [&](const Json& one) { return one == value; });
}

}  // namespace

std::optional<Json> take_json(std::string_view& text) {
  return take_value(text, "", /*is_strict=*/true);
}

std::optional<Json> take_literal(std::string_view& text, std::string_view quote) {
  return take_value(text, quote, /*is_strict=*/false);
}

Json typed_by_schema(std::string_view text, const Json& schema) {
  std::string_view rest = text;
  const std::optional<Json> value = take_literal(rest);
  const bool is_typed =
      value && without_leading_space(rest).empty() && !value->is_string() && allows_type_of(schema, *value);
  return is_typed ? *value : Json(text);
}

}  // namespace dew
