#pragma once

#include <map>
#include <string>

#include "interop/model_source.h"
#include "io/json/json.h"

// The settings files of a Hugging Face folder. A checkpoint keeps them in its config, and a run inherits them
// from its base, so that an export can write them back as they came.
namespace dew {

/// The config's section. Its "files" maps each file's name to its JSON or text, and its "chat_template" is
/// what dew read the Jinja as. "has_head" is false for an embedding model that was saved without one,
/// "multimodal" is true for the text model out of a larger one, and "model_type" may name the architecture.
constexpr const char* kHfSection = "huggingface";

/// The "files" of a folder, without local paths and access tokens.
Json read_hf_files(const Path& folder, const Json& config, const Tokenizer& tokenizer);

/// Only the ones that hold chat templates.
Json read_hf_template_files(const Path& folder);

/// The "files" in a checkpoint's config. Empty unless the model descends from such a folder.
Json stored_hf_files(const Json& config);

/// Whether the file is a standalone chat template.
bool is_jinja_file(const std::string& name);

/// The Jinja templates in `files`, by name. A lone one is "default".
std::map<std::string, std::string> jinja_templates(const Json& files);

/// Takes them out of `files`.
void erase_jinja_templates(Json& files);

/// What an export writes back: the stored files, without the Jinja if another template has replaced it.
Json files_to_export(const ModelSource& source);

/// Whether the model is unchanged since its import: not trained, and with its original template.
bool is_as_imported(const ModelSource& source);

}  // namespace dew
