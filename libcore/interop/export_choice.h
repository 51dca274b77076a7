#pragma once

#include <cstdint>

#include "interop/described_model.h"
#include "interop/model_source.h"

// Which architecture a model is exported as.
namespace dew {

enum class ExportFormat : uint8_t { hf, gguf };

/// The architecture that the model came with, or else the first that expresses it: its settings are written
/// in that form and read back. Refuses, with the setting at fault, a model that none expresses.
///
/// The result is equivalent to the source, but it may add zero biases or positions, repeat each key-value
/// head for every query head, or untie the head. Where llama.cpp has no window, the context is cut to the
/// window.
DescribedModel choose_architecture(const ModelSource& source, ExportFormat format);

/// Names an imported model's architecture in its `huggingface` section, where an export would otherwise
/// choose another. Mistral without a window, for one, computes as Llama does.
void keep_architecture(const DescribedModel& model, const Tokenizer& tokenizer, ExportFormat format,
                       Json& hf_section);

}  // namespace dew
