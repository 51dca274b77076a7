#pragma once

#include <optional>
#include <string>

#include "interop/foreign_tensors.h"

// The tensors that transformers and PEFT save.
namespace dew {

/// torch.compile, DataParallel, FSDP and activation checkpointing each insert a wrapper into tensor names.
std::string without_wrappers(const std::string& name);

/// Under the names that the file has.
ForeignTensors read_safetensors_tensors(const Path& path);

/// The name that a Piece has for it. Nothing for a tensor that is not a parameter of the text model.
std::optional<std::string> name_in_model(const std::string& stored, const Naming& naming, bool is_multimodal);

std::string head_name(const Naming& naming);

bool have_same_bytes(const Extent& first, const Extent& second);

}  // namespace dew
