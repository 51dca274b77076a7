#include "chat/tool_fields.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "chat/jinja_template.h"
#include "chat/record_keys.h"

namespace dew {
namespace {

constexpr auto kArgumentKeys = key_list("arguments", "parameters");

/// The value, or what it spells if it is text.
Json structured_value(const RecordField& field) {
  return field.value->is_string() ? parse_json(field.text(), fmt::format("'{}'", field.key)) : *field.value;
}

ToolCall read_tool_call(const Json& given) {
  if (!given.is_object()) throw DataError("is not an object with a name and arguments");
  const RecordFields outer(given, {});
  const RecordField function = outer.find("function");
  const RecordFields inner(function && function.value->is_object() ? *function.value : given, {});
  if (!inner.find("name")) throw DataError("has no 'name'");
  ToolCall call{.name = inner.find("name").text()};
  if (const RecordField id = outer.find("id")) call.id = id.text();
  if (const RecordField arguments = inner.find(kArgumentKeys)) {
    const Json value = structured_value(arguments);
    if (!value.is_object()) throw DataError("'{}' must be an object, or the JSON text of one", arguments.key);
    call.arguments = arguments.value->is_string() ? arguments.text() : to_line(value);
  }
  return call;
}

std::string read_template_variables(const RecordField& field) {
  Json variables = structured_value(field);
  if (!variables.is_object()) throw DataError("'{}' must be an object", field.key);
  for (auto entry = variables.begin(); entry != variables.end();) {
    if (is_reserved_variable(entry.key()) || entry.key().ends_with("_token"))
      throw DataError("'{}' has '{}', which a record cannot set; leave it out", field.key, entry.key());
    entry = entry->is_null() ? variables.erase(entry) : std::next(entry);
  }
  return variables.empty() ? "" : to_line(variables);
}

}  // namespace

RecordField find_list(const RecordFields& fields, RecordFields::Keys keys) {
  for (const std::string_view key : keys) {
    if (const RecordField field = fields.find(key); field && *field.value != "[]") return field;
  }
  return {};
}

void refuse_unrendered(std::string_view key) {
  throw DataError(
      "has '{0}', which the chat template cannot render; give a --template that can, or leave it out with "
      "--ignore-field {0}",
      key);
}

std::vector<ToolCall> read_tool_calls(const RecordField& calls) {
  Json list = structured_value(calls);
  if (!list.is_array()) list = Json::array({list});
  std::vector<ToolCall> read;
  try {
    for (const Json& call : list) read.push_back(read_tool_call(call));
  } catch (const DataError& error) {
    throw DataError("call {} of '{}': {}", read.size() + 1, calls.key, error.what());
  }
  return read;
}

std::string read_tools(const RecordField& tools, bool wraps) {
  Json list = structured_value(tools);
  const auto is_schema = [](const Json& tool) { return tool.is_object(); };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_schema))
    throw DataError("'{}' must be a list of functions' JSON schemas, or the JSON text of one", tools.key);
  for (Json& tool : list) {
    if (wraps && !tool.contains("function")) tool = Json{{"type", "function"}, {"function", tool}};
  }
  return list.empty() ? "" : to_line(list);
}

TemplateInputs read_template_inputs(RecordFields& fields, const TemplateFeatures& features) {
  TemplateInputs inputs;
  if (const RecordField tools = fields.use(find_list(fields, kToolKeys))) {
    if (!features.tools) refuse_unrendered(tools.key);
    const bool is_sharegpt = static_cast<bool>(fields.find("conversations"));
    inputs.tools = read_tools(tools, is_sharegpt || same_key(tools.key, "functions"));
  }
  if (const RecordField variables = fields.find(kVariablesKeys); variables && features.variables)
    inputs.variables = read_template_variables(fields.use(variables));
  return inputs;
}

std::string read_tools_file(const std::string& file) {
  const Json given = read_json_file(file);
  try {
    return read_tools({"tools", given.contains("tools") ? &given["tools"] : &given}, /*wraps=*/false);
  } catch (const DataError& error) {
    throw DataError("{}: {}", file, error.what());
  }
}

}  // namespace dew
