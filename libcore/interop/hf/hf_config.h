#pragma once

#include <string>

#include "interop/described_model.h"
#include "interop/encoder_architecture.h"

// A Hugging Face folder's config.json, in both directions.
namespace dew {

/// From a config of transformers 4 or 5. Throws, naming the key, for anything that would make dew's results
/// differ.
DescribedModel read_hf_config(const Json& config, const std::string& source);

/// Null unless config.json is that of an encoder.
const EncoderArchitecture* encoder_of_hf_config(const Json& config);

/// Sets the keys in `config`, but for the token ids and the dtype. Returns why transformers would refuse
/// them.
std::vector<std::string> write_hf_config(const DescribedModel& model, Json& config);

}  // namespace dew
