#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"

// Resolves a MODEL argument, including Hugging Face and PEFT folders, GGUF files and PyTensorForge exports.
namespace dew {

/// The folder that `model` names, if it contains `file` and is not a run.
std::optional<Path> foreign_folder(const std::string& model, const Path& file);

/// Whether it names such a folder, and not a run or a file.
bool is_model_folder(const std::string& model);

/// Whether it names such a folder or a GGUF file.
bool is_foreign_model(const std::string& model);

/// The files that find_models() gives, or the one folder.
std::vector<Path> find_any_models(const std::string& model);

/// A checkpoint, or a folder or GGUF file converted to dew's names and settings. A PEFT folder is merged into
/// `peft_base`, or else into the base that it names.
Checkpoint open_model(const std::string& model, const std::string& peft_base = "");

/// The same for a path that find_any_models() gave.
Checkpoint open_model_at(const Path& path, const std::string& peft_base = "");

/// Whether it is a folder whose weights are checked against their hash as it is opened.
bool has_weights_hash(const Path& path);

/// The tokenizer.json or vocab.json in the folder that `model` means, if there is one.
std::optional<Path> folder_tokenizer_file(const std::string& model);

/// Needs only the tokenizer's files, so the model may be one that dew cannot run.
Tokenizer open_model_tokenizer(const std::string& model);

/// The checkpoint file that -o names. Stdout is refused.
Path checkpoint_destination(const std::string& output);

}  // namespace dew
