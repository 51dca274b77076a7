#include "interop/architectures/descriptions.h"

namespace dew {

/// Also Pythia.
Architecture describe_gpt_neox() {
  return {
      .name = "gpt_neox",
      .title = "GPT-NeoX",
      .hf_class = "GPTNeoXForCausalLM",
      .gguf_name = "gptneox",
      .block = gpt2_block,
      .hf_keys =
          [](HfMapper& keys, ModelConfig& model) {
            keys.require_heads_fill_width(model);
            keys.sizes(model, {.has_head_keys = false});
            keys.activation("hidden_act", model, "gelu");
            keys.number("layer_norm_eps", model.norm.epsilon, 1e-5);
            keys.rope(model,
                      {.theta_key = "rotary_emb_base", .fraction_key = "rotary_pct", .fraction = 0.25});
            keys.attention_bias(model, true);
            keys.flag("use_parallel_residual", model.parallel_residual, true);
            keys.no_window(model);
          },
      .gguf_keys =
          [](GgufMapper& keys, ModelConfig& model) {
            model.tie_embeddings = false;
            keys.sizes(model);
            keys.rope(model, {.is_partial = true});
            keys.flag("use_parallel_residual", model.parallel_residual, true);
            keys.require_heads_fill_width(model);
            // llama.cpp has one GELU for both forms, a table in f16. This key is dew's own.
            bool is_erf = model.activation != op::Activation::gelu;
            keys.flag("gelu_erf", is_erf, true);
            model.activation = is_erf ? op::Activation::gelu_erf : op::Activation::gelu;
          },
      .hf_names = {.base = "gpt_neox.",
                   .blocks = "layers.",
                   .modules = {{"token_embedding", "embed_in"},
                               {"attention_norm", "input_layernorm"},
                               {"attention.qkv", "attention.query_key_value"},
                               {"attention.out", "attention.dense"},
                               {"mlp_norm", "post_attention_layernorm"},
                               {"mlp.up", "mlp.dense_h_to_4h"},
                               {"mlp.down", "mlp.dense_4h_to_h"},
                               {"final_norm", "final_layer_norm"},
                               {"head", "embed_out"}},
                   .order = RowOrder::by_head},
      .gguf_names = gguf_llama_names().with({{"attention.qkv", "attn_qkv"}}),
  };
}

}  // namespace dew
