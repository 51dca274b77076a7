#include "interop/architectures/descriptions.h"
#include "interop/model_section.h"

namespace dew {

Architecture describe_granite() {
  return {
      .name = "granite",
      .title = "Granite",
      .hf_class = "GraniteForCausalLM",
      .gguf_name = "granite",
      .hf_keys =
          [](HfMapper& keys, ModelConfig& model) {
            keys.llama_keys(model, {});
            keys.attention_bias(model);
            keys.flag("mlp_bias", model.bias.mlp, false);
            keys.no_window(model);
            keys.number("embedding_multiplier", model.embedding_scale, 1);
            keys.number("residual_multiplier", model.residual_scale, 1);
            keys.divisor("logits_scaling", model.logit_scale);
            model.attention_scale = query_scale(model);
            keys.number("attention_multiplier", model.attention_scale, 1);
          },
      .gguf_keys =
          [](GgufMapper& keys, ModelConfig& model) {
            keys.sizes(model);
            keys.rope(model, {.has_divisors = true, .has_longrope = true});
            keys.biases(model);
            keys.require_usual("rope.scaling.finetuned", "true", "a Granite without RoPE");
            keys.number("embedding_scale", model.embedding_scale, 1);
            keys.number("residual_scale", model.residual_scale, 1);
            keys.divisor("logit_scale", model.logit_scale);
            model.attention_scale = query_scale(model);
            keys.number("attention.scale", model.attention_scale, model.attention_scale);
          },
      .gguf_names = gguf_llama_names().with_order(RowOrder::rope_pairs),
  };
}

}  // namespace dew
