#pragma once

#include <string>
#include <vector>

#include "io/json/json.h"
#include "model/model_config.h"

// From a ModelConfig back to a config's `model` section.
namespace dew {

/// For each block, whether it has the model's window, and whether it rotates.
std::vector<bool> sliding_layers(const ModelConfig& model);
std::vector<bool> rotating_layers(const ModelConfig& model);
/// For each block, whether it is not the last of a run of `period`. With 0, none is.
std::vector<bool> all_but_every(int64_t period, const ModelConfig& model);
/// Gives the window to the blocks that `slides` marks, and none to the others.
void set_window(ModelConfig& model, int64_t window, const std::vector<bool>& slides);

/// The factor of the attention scores, also where it is the default.
float query_scale(const ModelConfig& model);

/// The same model without the settings that change nothing, such as a window as long as the context.
ModelConfig simplified(ModelConfig model);

/// The section that an import records.
Json model_section(const ModelConfig& model);

/// The settings under which `other` would compute otherwise than `model`, each as "model.KEY would be A, not
/// B". Numbers are compared to about the precision of f32.
std::vector<std::string> differences(const ModelConfig& model, const ModelConfig& other);

/// Llama 3's scaling as a divisor for each pair's frequency, which is LongRoPE with one set of factors. Other
/// kinds are returned as they are.
RopeScaling as_divisors(const ModelConfig& model);

}  // namespace dew
