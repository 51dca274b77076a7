#include <algorithm>

#include "interop/architectures/descriptions.h"
#include "interop/model_section.h"
#include "tokenizer/formats/pre_tokenizer_reader.h"
#include "tokenizer/tokenizer.h"

namespace dew {
namespace {

/// Published configs give a window's size even where it is switched off.
void map_qwen_window(HfMapper& keys, ModelConfig& model) {
  bool is_on = model.window > 0;
  if (!keys.maps(is_on)) return;
  keys.flag("use_sliding_window", is_on, false);
  const std::vector<bool> slides = sliding_layers(model);
  int64_t full_layers = std::find(slides.begin(), slides.end(), true) - slides.begin();
  keys.count("max_window_layers", full_layers, 28);
  keys.window(model, {.size = 4096, .is_on = is_on, .has_layer_types = true},
              [&](int64_t layer) { return layer >= full_layers; });
}

}  // namespace

Architecture describe_qwen2() {
  return {
      .name = "qwen2",
      .title = "Qwen2",
      .hf_class = "Qwen2ForCausalLM",
      .gguf_name = "qwen2",
      .block = [](ModelConfig& model) { model.bias = {.qkv = true}; },
      .hf_keys =
          [](HfMapper& keys, ModelConfig& model) {
            keys.llama_keys(model, {.context = 32768});
            map_qwen_window(keys, model);
          },
      .gguf_keys =
          [](GgufMapper& keys, ModelConfig& model) {
            keys.sizes(model);
            keys.rope(model);
            keys.require_heads_fill_width(model);
          },
      // AutoTokenizer gives every Qwen2 model Qwen2's pre-tokenizer, whatever its tokenizer files say.
      .suits =
          [](const ModelConfig& model, const Tokenizer& tokenizer) {
            const Vocabulary& vocabulary = tokenizer.vocabulary();
            return model.bias.qkv && vocabulary.normalizer.is_nfc() &&
                   pattern_between_names(vocabulary) == Pattern::qwen2;
          },
  };
}

Architecture describe_qwen3() {
  return {
      .name = "qwen3",
      .title = "Qwen3",
      .hf_class = "Qwen3ForCausalLM",
      .gguf_name = "qwen3",
      .block = [](ModelConfig& model) { model.qk_norm = true; },
      .hf_keys =
          [](HfMapper& keys, ModelConfig& model) {
            keys.llama_keys(model, {.head_dim = 128, .context = 32768});
            keys.attention_bias(model);
            map_qwen_window(keys, model);
          },
      .gguf_keys =
          [](GgufMapper& keys, ModelConfig& model) {
            keys.sizes(model);
            keys.rope(model);
          },
  };
}

}  // namespace dew
