#pragma once

#include <optional>
#include <string>

#include "checkpoint/checkpoint.h"

// A folder that PEFT saved, as a MODEL.
namespace dew {

/// The folder that `model` names, if it holds an adapter and no whole model.
std::optional<Path> peft_folder(const std::string& model);

/// Its base: the MODEL `given` unless that is empty, or else base_model_name_or_path if that exists here.
std::string peft_base_place(const Path& folder, const std::string& given);

/// The whole model, with the adapter merged into the base as it is read.
Checkpoint open_peft_folder(const Path& folder, const std::string& base_place);

}  // namespace dew
