#include "interop/architectures/descriptions.h"
#include "interop/model_section.h"

namespace dew {
namespace {

constexpr int64_t kNoRopeInterval = 4;

}  // namespace

Architecture describe_smollm3() {
  return {
      .name = "smollm3",
      .title = "SmolLM3",
      .hf_class = "SmolLM3ForCausalLM",
      .gguf_name = "smollm3",
      .hf_keys =
          [](HfMapper& keys, ModelConfig& model) {
            keys.llama_keys(model, {.kv_heads = 4, .context = 32768, .is_tied = true}, {.theta = 2e6});
            keys.attention_bias(model);
            keys.flag("mlp_bias", model.bias.mlp, false);
            keys.write_null("pad_token_id");  // the class's default may lie outside the vocabulary
            int64_t interval = kNoRopeInterval;
            if (keys.is_reading()) keys.size("no_rope_layer_interval", interval, interval);
            model.rope_layers = keys.is_reading() ? all_but_every(interval, model) : rotating_layers(model);
            keys.switches("no_rope_layers", model.rope_layers);  // despite the name, 1 means RoPE
            bool is_on = model.window > 0;
            keys.flag("use_sliding_window", is_on, false);
            keys.window(model, {.is_on = is_on, .has_layer_types = true},
                        [&](int64_t layer) { return !model.rope_layers[layer]; });
          },
      .gguf_keys =
          [](GgufMapper& keys, ModelConfig& model) {
            keys.sizes(model);
            keys.rope(model);
            model.rope_layers = all_but_every(kNoRopeInterval, model);
          },
      .gguf_names = gguf_llama_names().with_order(RowOrder::rope_pairs),
  };
}

}  // namespace dew
