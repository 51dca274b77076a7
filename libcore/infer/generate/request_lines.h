#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "infer/generate/request.h"
#include "io/json/json.h"

namespace dew {

/// Keys, each with its value as JSON.
using CopiedMembers = std::vector<std::pair<std::string, std::string>>;

/// The members of a record that its results get: all but "id", the `used` keys, and the settings whose names
/// data does not have. Refuses a near miss of a setting or of the `expected` keys.
CopiedMembers copied_members(const Json& record, const std::string& place, std::span<const std::string> used,
                             std::span<const std::string_view> expected);

struct PromptLine {
  Request request;
  CopiedMembers copied;
};

/// One record of a file of prompts. What it leaves out comes from `flags`. A fault is an Error that names
/// `place` and the key.
PromptLine read_prompt_line(const LanguageModel& model, const Json& record, const std::string& place,
                            const RequestSettings& flags);

}  // namespace dew
