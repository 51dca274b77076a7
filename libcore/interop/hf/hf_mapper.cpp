#include "interop/hf/hf_mapper.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "interop/foreign_settings.h"
#include "interop/hf/hf_rope.h"
#include "interop/model_section.h"

namespace dew {
namespace {

struct HfActivation {
  std::string_view name;
  op::Activation activation;
  bool can_gate;
};

/// An export takes the class's default if that fits, and else the first that does.
constexpr auto kHfActivations = std::to_array<HfActivation>({
    {"silu", op::Activation::silu, true},
    {"swish", op::Activation::silu, true},
    {"gelu_new", op::Activation::gelu, true},
    {"gelu_pytorch_tanh", op::Activation::gelu, true},
    {"gelu_fast", op::Activation::gelu, true},
    {"gelu", op::Activation::gelu_erf, false},
    {"relu", op::Activation::relu, true},
    {"tanh", op::Activation::tanh, false},
    {"sigmoid", op::Activation::sigmoid, false},
});

Json hf_layer_types(const std::vector<bool>& slides) {
  Json types = Json::array();
  for (const bool is_sliding : slides) types.push_back(is_sliding ? "sliding_attention" : "full_attention");
  return types;
}

std::vector<bool> read_hf_layer_types(Settings& settings, int64_t layers) {
  std::vector<bool> slides;
  for (const std::string& type : settings.texts("layer_types")) {
    if (type != "sliding_attention" && type != "full_attention") {
      settings.refuse(
          "layer_types",
          fmt::format("holds {:.60}, but dew supports only full and sliding attention", to_line(type)));
    }
    slides.push_back(type == "sliding_attention");
  }
  if (std::ssize(slides) != layers)
    settings.refuse("layer_types", fmt::format("has {} entries, for {} layers", slides.size(), layers));
  return slides;
}

}  // namespace

void HfMapper::sizes(ModelConfig& model, const HfSizes& usual) {
  op::Heads& heads = model.heads;
  layers("num_hidden_layers", model, usual.layers);
  size("hidden_size", model.width, usual.width);
  size("num_attention_heads", heads.query, usual.heads);
  if (usual.has_head_keys) {
    size_or_none("num_key_value_heads", heads.kv, usual.kv_heads);
    size_or_none("head_dim", heads.dim, usual.head_dim);
  }
  if (is_reading() && (!usual.has_head_keys || heads.kv == 0)) heads.kv = heads.query;
  if (is_reading() && (!usual.has_head_keys || heads.dim == 0)) heads.dim = model.width / heads.query;
  size("intermediate_size", model.ffn_width, usual.ffn_width);
  size("max_position_embeddings", model.context, usual.context);
  size("vocab_size", model.vocab_size, usual.vocab_size);
  flag("tie_word_embeddings", model.tie_embeddings, usual.is_tied);
}

void HfMapper::activation(const std::string& key, ModelConfig& model, std::string_view usual) {
  std::vector<std::string> allowed;
  for (const HfActivation& entry : kHfActivations) {
    if (model.gated && !entry.can_gate) continue;
    allowed.emplace_back(entry.name);
    if (is_reading() || entry.activation != model.activation) continue;
    if (entry.name == usual || !written().contains(key)) written()[key] = entry.name;
  }
  if (!is_reading()) return;
  model.activation =
      std::ranges::find(kHfActivations, given().word(key, usual, allowed), &HfActivation::name)->activation;
}

void HfMapper::rope(ModelConfig& model, const HfRope& usual) {
  is_reading() ? read_hf_rope(given(), usual, model) : write_hf_rope(model, usual, written());
}

void HfMapper::llama_keys(ModelConfig& model, const HfSizes& usual_sizes, const HfRope& usual_rope,
                          double epsilon) {
  sizes(model, usual_sizes);
  activation("hidden_act", model, "silu");
  number("rms_norm_eps", model.norm.epsilon, epsilon);
  rope(model, usual_rope);
}

void HfMapper::attention_bias(ModelConfig& model, bool usual) {
  bool has_bias = model.bias.qkv || model.bias.attention_out;
  flag("attention_bias", has_bias, usual);
  model.bias.qkv = model.bias.attention_out = has_bias;
}

void HfMapper::window(ModelConfig& model, const HfWindow& usual, FunctionRef<bool(int64_t)> slides) {
  std::vector<bool> sliding = sliding_layers(model);
  int64_t length = model.window == 0 && usual.needs_size ? model.context : model.window;
  if (usual.is_on) size_or_none("sliding_window", length, usual.size);
  std::vector<bool> implied(model.layers);
  for (int64_t layer = 0; layer < model.layers; ++layer) implied[layer] = length > 0 && slides(layer);
  if (!is_reading()) {
    if (usual.has_layer_types && sliding != implied) written()["layer_types"] = hf_layer_types(sliding);
    return;
  }
  sliding = has("layer_types") ? read_hf_layer_types(given(), model.layers) : implied;
  if (length == 0 && sliding != implied)
    given().refuse("layer_types", "holds sliding_attention, but the model has no sliding window");
  if (!usual.has_layer_types && sliding != implied && length < model.context)
    given().refuse("layer_types",
                   "holds full_attention, but in this architecture every layer has the window");
  set_window(model, length, sliding);
}

void HfMapper::no_window(const ModelConfig& model) {
  if (!is_reading()) return;
  const Json* length = given().raw("sliding_window");
  if (length != nullptr && length->is_number() && *length >= model.context) return;  // it never slides
  dew::require_usual(given(), "sliding_window", false, "a window in this architecture, unlike in mistral");
  ModelConfig unchanged = model;
  window(unchanged, {.is_on = false}, [](int64_t) { return false; });
}

}  // namespace dew
