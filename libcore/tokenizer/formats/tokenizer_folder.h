#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/file/file.h"
#include "io/json/json.h"

// A tokenizer as transformers saves it: a tokenizer.json, a vocab.txt, or a vocab.json and a merges.txt, with
// other files beside it that add tokens and settings.
namespace dew {

/// The folder's tokenizer.json or else its vocab.json, vocab.txt or tokenizer.model, if it has one.
std::optional<Path> find_tokenizer_file(const Path& folder);

/// Whether `file` has one of those names, so that the files beside it belong to it.
bool is_folder_tokenizer(const Path& file);

/// The object in a JSON file, or an empty one where there is no such file.
Json read_optional_object(const Path& path);

/// tokenizer_config.json as transformers resolves it: with special_tokens_map.json, the tokenizer's class
/// and that class's default tokens. `tokenizer_json` is the text of the tokenizer.
Json read_tokenizer_settings(const Path& folder, std::string_view tokenizer_json);

/// The text of one tokenizer.json that gives the ids of the whole folder. It is the file's own text unless
/// the other files change something.
std::string read_folder_tokenizer(const Path& file);

}  // namespace dew
