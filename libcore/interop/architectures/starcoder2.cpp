#include "interop/architectures/descriptions.h"

namespace dew {

Architecture describe_starcoder2() {
  return {
      .name = "starcoder2",
      .title = "StarCoder2",
      .hf_class = "Starcoder2ForCausalLM",
      .gguf_name = "starcoder2",
      .block = gpt2_block,
      .hf_keys =
          [](HfMapper& keys, ModelConfig& model) {
            keys.sizes(model, {.kv_heads = 2, .context = 4096, .is_tied = true});
            keys.activation("hidden_act", model, "gelu_new");
            keys.number("norm_epsilon", model.norm.epsilon, 1e-5);
            keys.rope(model);
            keys.flag("use_bias", model.bias.mlp, true);
            model.bias.qkv = model.bias.attention_out = model.bias.mlp;
            if (keys.maps(model.window > 0)) keys.window(model, {}, [](int64_t) { return true; });
            keys.require_heads_fill_width(model);
          },
      .gguf_keys =
          [](GgufMapper& keys, ModelConfig& model) {
            keys.sizes(model);
            keys.rope(model);
            keys.require_heads_fill_width(model);
            model.activation = op::Activation::gelu;
          },
      .hf_names = hf_llama_names().with({{"mlp.up", "mlp.c_fc"}, {"mlp.down", "mlp.c_proj"}}),
  };
}

}  // namespace dew
