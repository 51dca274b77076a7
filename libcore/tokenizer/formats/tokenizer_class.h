#pragma once

#include <string>
#include <string_view>

#include "io/json/json.h"
#include "tokenizer/formats/json_field.h"

// For most model families, transformers takes only the tokens and merges from a tokenizer.json. The class
// that tokenizer_config.json or config.json names supplies the rest of the pipeline.
namespace dew {

/// The `tokenizer_class` of a folder's settings without "Fast", or empty.
std::string tokenizer_class(const Json& settings);

/// Puts in `settings` the class that AutoTokenizer chooses, and those of its default tokens that the
/// tokenizer has. `model` is the config.json, and `tokenizer_json` the text of the tokenizer.
void resolve_tokenizer_class(Json& settings, const Json& model, std::string_view tokenizer_json);

/// The members of the tokenizer.json `top` that the class replaces.
JsonMembers members_from_class(const JsonField& top, const Json& settings, std::string_view source);

}  // namespace dew
