#include "interop/architectures/descriptions.h"

namespace dew {

Architecture describe_gpt2() {
  return {
      .name = "gpt2",
      .title = "GPT-2",
      .hf_class = "GPT2LMHeadModel",
      .gguf_name = "gpt2",
      .block =
          [](ModelConfig& model) {
            gpt2_block(model);
            model.position = Position::learned;
          },
      .hf_keys =
          [](HfMapper& keys, ModelConfig& model) {
            keys.require_usual("scale_attn_weights", "true", "unscaled attention");
            keys.require_usual("scale_attn_by_inverse_layer_idx", "false", "attention scaled by layer");
            keys.require_heads_fill_width(model);
            keys.layers("n_layer", model);
            keys.size("n_embd", model.width);
            keys.size("n_head", model.heads.query);
            model.heads.kv = model.heads.query;
            model.heads.dim = model.width / model.heads.query;
            keys.size("n_inner", model.ffn_width, 4 * model.width);
            keys.size("n_positions", model.context, 1024);
            keys.size("vocab_size", model.vocab_size);
            keys.flag("tie_word_embeddings", model.tie_embeddings, true);
            keys.activation("activation_function", model, "gelu_new");
            keys.number("layer_norm_epsilon", model.norm.epsilon, 1e-5);
            keys.write_number("embd_pdrop", model.dropout);
            keys.write_number("resid_pdrop", model.dropout);
            keys.write_number("attn_pdrop", 0);
          },
      .gguf_keys =
          [](GgufMapper& keys, ModelConfig& model) {
            keys.sizes(model);
            keys.require_heads_fill_width(model);
            model.activation = op::Activation::gelu;
          },
      .hf_names = {.base = "transformer.",
                   .blocks = "h.",
                   .modules = {{"token_embedding", "wte"},
                               {"position_embedding", "wpe"},
                               {"attention_norm", "ln_1"},
                               {"attention.qkv", "attn.c_attn"},
                               {"attention.out", "attn.c_proj"},
                               {"mlp_norm", "ln_2"},
                               {"mlp.up", "mlp.c_fc"},
                               {"mlp.down", "mlp.c_proj"},
                               {"final_norm", "ln_f"},
                               {"head", "lm_head"}},
                   .transposed = {Role::matrix}},
      .gguf_names =
          gguf_llama_names().with({{"position_embedding", "position_embd"}, {"attention.qkv", "attn_qkv"}}),
  };
}

void gpt2_block(ModelConfig& model) {
  model.norm.kind = op::NormKind::layer;
  model.gated = false;
  model.bias = {.qkv = true, .attention_out = true, .mlp = true};
}

}  // namespace dew
