#include <algorithm>
#include <cmath>

#include "interop/architectures/descriptions.h"
#include "interop/model_section.h"
#include "model/rope_angles.h"

namespace dew {
namespace {

void set_gemma_scales(ModelConfig& model, int64_t query_scalar) {
  model.attention_scale = static_cast<float>(1 / std::sqrt(query_scalar));
  model.embedding_scale = static_cast<float>(std::sqrt(model.width));
}

/// Published configs leave out whatever is the class's default, sizes included.
void map_gemma(HfMapper& keys, ModelConfig& model, int64_t vocab_size, int64_t context, int64_t period) {
  keys.require_usual("use_bidirectional_attention", "false", "attention in both directions");
  keys.sizes(model, {.vocab_size = vocab_size,
                     .layers = 26,
                     .width = 2304,
                     .heads = 8,
                     .kv_heads = 4,
                     .head_dim = 256,
                     .ffn_width = 9216,
                     .context = context,
                     .is_tied = true});
  keys.activation("hidden_activation", model, "gelu_pytorch_tanh");
  keys.number("rms_norm_eps", model.norm.epsilon, 1e-6);
  keys.attention_bias(model);
  keys.window(model, {.size = 4096, .has_layer_types = true, .needs_size = true},
              [&](int64_t layer) { return (layer + 1) % period != 0; });
  keys.require_heads_divide_width(model);
  int64_t scalar = std::llround(std::clamp<double>(std::pow(query_scale(model), -2), 1, kMaxModelContext));
  keys.size("query_pre_attn_scalar", scalar, 256);
  set_gemma_scales(model, scalar);
}

/// The file has no query scale. llama.cpp tells the 27B model, whose scale differs, by its `largest` depth.
void map_gemma(GgufMapper& keys, ModelConfig& model, int64_t largest) {
  keys.sizes(model);
  keys.rope(model, {.has_yarn = false});
  model.activation = op::Activation::gelu;
  const int64_t scalar =
      model.layers == largest ? std::max<int64_t>(model.width / model.heads.query, 1) : model.heads.dim;
  set_gemma_scales(model, scalar);
}

Naming hf_gemma_names() {
  return hf_llama_names()
      .with({{"attention.out_norm", "post_attention_layernorm"},
             {"mlp_norm", "pre_feedforward_layernorm"},
             {"mlp.out_norm", "post_feedforward_layernorm"}})
      .with_gain_offset(1);
}

/// The converter has added 1 to the gains.
Naming gguf_gemma_names() {
  return gguf_llama_names().with(
      {{"attention.out_norm", "post_attention_norm"}, {"mlp.out_norm", "post_ffw_norm"}});
}

}  // namespace

Architecture describe_gemma2() {
  return {
      .name = "gemma2",
      .title = "Gemma 2",
      .hf_class = "Gemma2ForCausalLM",
      .gguf_name = "gemma2",
      .block = [](ModelConfig& model) { model.norm_placement = NormPlacement::sandwich; },
      .hf_keys =
          [](HfMapper& keys, ModelConfig& model) {
            map_gemma(keys, model, 256000, 8192, 2);
            keys.rope(model);
            keys.number_or_none("attn_logit_softcapping", model.attention_cap, 50);
            keys.number_or_none("final_logit_softcapping", model.logit_cap, 30);
          },
      .gguf_keys =
          [](GgufMapper& keys, ModelConfig& model) {
            model.tie_embeddings = true;
            map_gemma(keys, model, 46);
            keys.window(model, 4096, 2);
            // llama.cpp always applies both caps.
            if (keys.maps(model.attention_cap > 0))
              keys.number("attn_logit_softcapping", model.attention_cap, 50);
            if (keys.maps(model.logit_cap > 0)) keys.number("final_logit_softcapping", model.logit_cap, 30);
          },
      .hf_names = hf_gemma_names(),
      .gguf_names = gguf_gemma_names(),
  };
}

Architecture describe_gemma3() {
  return {
      .name = "gemma3_text",
      .title = "Gemma 3",
      .hf_class = "Gemma3ForCausalLM",
      .multimodal_name = "gemma3",
      .gguf_name = "gemma3",
      .block =
          [](ModelConfig& model) {
            model.norm_placement = NormPlacement::sandwich;
            model.qk_norm = true;
          },
      .hf_keys =
          [](HfMapper& keys, ModelConfig& model) {
            int64_t period = 6;
            keys.size("sliding_window_pattern", period, period);
            map_gemma(keys, model, 262208, 131072, period);
            keys.rope(model, {.theta = 1e6, .window_theta = 1e4});
            keys.number_or_none("final_logit_softcapping", model.logit_cap, 0);
          },
      .gguf_keys =
          [](GgufMapper& keys, ModelConfig& model) {
            map_gemma(keys, model, 62);
            keys.window(model, 0, 6);
            model.window_rope_theta = model.window_rope_theta.value_or(rope_base(model));
            keys.number("rope.freq_base_swa", *model.window_rope_theta, 1e4);
            if (keys.maps(model.logit_cap > 0))
              keys.number_or_none("final_logit_softcapping", model.logit_cap, 0);
          },
      .hf_names = hf_gemma_names(),
      .gguf_names = gguf_gemma_names(),
  };
}

}  // namespace dew
