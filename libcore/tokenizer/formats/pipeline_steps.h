#pragma once

#include <string>
#include <string_view>

#include "tokenizer/formats/json_field.h"

// What the normalizer, the pre_tokenizer and the decoder of a tokenizer.json have in common.
namespace dew {

/// Visits the steps of a stage: none if it is null, and those that a Sequence lists under `list_key`. Refuses
/// more than a few dozen.
void for_each_step(const JsonField& stage, std::string_view list_key,
                   FunctionRef<void(const JsonField&)> visit);

/// The step's pattern, which must be a string that is not empty.
std::string read_string_pattern(const JsonField& step);

/// A string of exactly one character.
std::string read_character(const JsonField& field);

}  // namespace dew
