#include "interop/architectures/descriptions.h"

namespace dew {

/// llama.cpp runs it as a Llama, without the window.
Architecture describe_mistral() {
  return {
      .name = "mistral",
      .title = "Mistral",
      .hf_class = "MistralForCausalLM",
      .hf_keys =
          [](HfMapper& keys, ModelConfig& model) {
            keys.llama_keys(model, {.kv_heads = 8, .context = 131072});
            // With layer_types, transformers loads it as Ministral.
            keys.window(model, {.size = 4096, .has_layer_types = true}, [](int64_t) { return true; });
          },
  };
}

}  // namespace dew
