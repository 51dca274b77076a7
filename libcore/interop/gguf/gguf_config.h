#pragma once

#include <string>

#include "interop/described_model.h"

// The settings of a GGUF file, as one flat object. It has the keys that start with the architecture's name,
// without that, and under their own names the tensors that decide a setting: "token_embd.weight" is its
// number of rows, RoPE's factors are their values, and others are true where they exist.
namespace dew {

class GgufFile;

/// Throws, naming the key, for anything that would make dew's results differ.
DescribedModel read_gguf_config(const GgufFile& file);
ModelConfig read_gguf_config(const Architecture& architecture, const Json& settings,
                             const std::string& source);

/// Sets the keys in `settings`. Returns why llama.cpp would refuse them.
std::vector<std::string> write_gguf_config(const DescribedModel& model, Json& settings);

/// Whether an entry stands for a tensor.
bool is_gguf_tensor_setting(std::string_view name);
/// Whether a tensor holds RoPE's factors, and so is a setting and no weight.
bool is_rope_tensor(std::string_view name);

}  // namespace dew
