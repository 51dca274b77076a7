#include "interop/architectures/descriptions.h"

namespace dew {

Architecture describe_llama() {
  return {
      .name = "llama",
      .title = "Llama",
      .hf_class = "LlamaForCausalLM",
      .gguf_name = "llama",
      .hf_keys =
          [](HfMapper& keys, ModelConfig& model) {
            keys.llama_keys(model, {});
            keys.attention_bias(model);
            keys.flag("mlp_bias", model.bias.mlp, false);
            keys.no_window(model);
            keys.require_heads_divide_width(model);
          },
      .gguf_keys =
          [](GgufMapper& keys, ModelConfig& model) {
            keys.sizes(model);
            keys.rope(model, {.has_divisors = true, .has_longrope = true});
            keys.biases(model);
          },
      .gguf_names = gguf_llama_names().with_order(RowOrder::rope_pairs),
  };
}

}  // namespace dew
