#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "infer/generate/request.h"
#include "io/json/json.h"

// The settings that one line of a file gives its request, by dew's names or OpenAI's.
namespace dew {

constexpr auto kSettingKeys = std::to_array<std::string_view>({"max_new_tokens",
                                                               "max_tokens",
                                                               "max_completion_tokens",
                                                               "repetition_penalty",
                                                               "presence_penalty",
                                                               "frequency_penalty",
                                                               "temperature",
                                                               "top_k",
                                                               "top_p",
                                                               "min_p",
                                                               "greedy",
                                                               "stop",
                                                               "stop_ids",
                                                               "ignore_eos",
                                                               "logprobs",
                                                               "seed",
                                                               "count",
                                                               "truncate",
                                                               "response_format",
                                                               "json_schema",
                                                               "tool_choice",
                                                               "parallel_tool_calls"});

/// Whether `record` has a setting under this key. `n`, `choice`, `regex` and `top_logprobs` are common names
/// of data too, so they count only with a value of the setting's type.
bool has_setting(const Json& record, const std::string& key);

/// `flags`, overridden by the settings in `record`. Refuses another program's setting that dew lacks.
RequestSettings read_line_settings(const Json& record, const std::string& place,
                                   const RequestSettings& flags);

/// How many tools a reply may call.
enum class ToolUse : uint8_t { none, one, any };

/// From `tool_choice` and `parallel_tool_calls`.
ToolUse read_tool_use(const Json& record, const std::string& place);

/// A row of CSV, with the cells that hold settings converted from text to their types.
Json with_typed_settings(const Json& row);

/// pandas writes 3.0 for 3 in a column with gaps.
bool is_whole_number(const Json& value);

}  // namespace dew
