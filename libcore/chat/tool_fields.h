#pragma once

#include <string>
#include <vector>

#include "chat/chat_message.h"
#include "chat/record_fields.h"

// Reads the tools and the tool calls of a record.
namespace dew {

/// Like RecordFields::find(), and "[]" is empty too, since tables hold lists as text.
RecordField find_list(const RecordFields& fields, RecordFields::Keys keys);

/// Throws the DataError for `key`, which holds what the template has no place for.
[[noreturn]] void refuse_unrendered(std::string_view key);

/// One call or a list of them, perhaps as JSON text. Each has a name and arguments, perhaps under "function".
std::vector<ToolCall> read_tool_calls(const RecordField& calls);

/// A list of schemas or its JSON text, as TemplateInputs holds it. With `wraps`, a bare function's schema
/// goes under "function", as OpenAI's tools have it.
std::string read_tools(const RecordField& tools, bool wraps);

/// The record's tools and `chat_template_kwargs`.
TemplateInputs read_template_inputs(RecordFields& fields, const TemplateFeatures& features);

/// The tools in a JSON file, which holds their list or an object with `tools`.
std::string read_tools_file(const std::string& file);

}  // namespace dew
