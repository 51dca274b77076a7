#include "interop/architectures/descriptions.h"

namespace dew {

/// Also Phi-3.5 and Phi-4.
Architecture describe_phi3() {
  return {
      .name = "phi3",
      .title = "Phi-3",
      .hf_class = "Phi3ForCausalLM",
      .ships_class = true,
      .gguf_name = "phi3",
      .hf_keys =
          [](HfMapper& keys, ModelConfig& model) {
            keys.llama_keys(model, {.context = 4096},
                            {.fraction_key = "partial_rotary_factor", .longrope_context = 4096}, 1e-5);
            keys.window(model, {}, [](int64_t) { return true; });
            keys.write_null("pad_token_id");  // the class's default may lie outside the vocabulary
            keys.require_heads_fill_width(model);
          },
      .gguf_keys =
          [](GgufMapper& keys, ModelConfig& model) {
            keys.sizes(model);
            keys.rope(model, {.is_partial = true, .has_longrope = true});
            // The converter records the window, but llama.cpp ignores it.
            if (keys.is_reading()) keys.window(model, 0, 0);
            keys.require_heads_fill_width(model);
          },
      .hf_names = hf_llama_names().with(
          {{"attention.qkv", "self_attn.qkv_proj"}, {"mlp.gate_up", "mlp.gate_up_proj"}}),
      .gguf_names = gguf_llama_names().with({{"attention.qkv", "attn_qkv"}, {"mlp.gate_up", "ffn_up"}}),
  };
}

}  // namespace dew
