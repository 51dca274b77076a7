#include "interop/architectures/descriptions.h"

namespace dew {

Architecture describe_olmo2() {
  return {
      .name = "olmo2",
      .title = "OLMo 2",
      .hf_class = "Olmo2ForCausalLM",
      .gguf_name = "olmo2",
      .block =
          [](ModelConfig& model) {
            model.norm_placement = NormPlacement::branch;
            model.qk_norm = true;
            model.qk_norm_over = QkNormOver::projection;
          },
      .hf_keys =
          [](HfMapper& keys, ModelConfig& model) {
            keys.llama_keys(model, {}, {}, 1e-5);
            keys.attention_bias(model);
            keys.no_window(model);
          },
      .gguf_keys =
          [](GgufMapper& keys, ModelConfig& model) {
            model.tie_embeddings = false;
            keys.sizes(model);
            keys.rope(model);
            keys.require_usual("attention.sliding_window", "0", "OLMo 3");
            keys.require_heads_fill_width(model);
          },
      .hf_names = hf_llama_names().with(
          {{"attention_norm", "post_attention_layernorm"}, {"mlp_norm", "post_feedforward_layernorm"}}),
      .gguf_names =
          gguf_llama_names().with({{"attention_norm", "post_attention_norm"}, {"mlp_norm", "post_ffw_norm"}}),
  };
}

}  // namespace dew
