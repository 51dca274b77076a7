#include "interop/model_section.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/rope_angles.h"

namespace dew {
namespace {

bool is_nearly(double one, double other) {
  return std::abs(one - other) <= 1e-5 * std::abs(other);
}

std::vector<bool> shortest_period(std::vector<bool> layers) {
  size_t period = 1;
  while (!std::equal(layers.begin() + static_cast<int64_t>(period), layers.end(), layers.begin())) ++period;
  layers.resize(period);
  return layers;
}

std::string_view activation_name(const ModelConfig& model) {
  switch (model.activation) {
    case op::Activation::silu: return model.gated ? "swiglu" : "silu";
    case op::Activation::gelu: return model.gated ? "geglu" : "gelu";
    case op::Activation::relu: return model.gated ? "reglu" : "relu";
    case op::Activation::gelu_erf: return "gelu_erf";
    case op::Activation::tanh: return "tanh";
    default: return "sigmoid";
  }
}

Json scaling_section(const RopeScaling& scaling) {
  switch (scaling.kind) {
    case RopeScaling::Kind::none: return {};
    case RopeScaling::Kind::linear: return {{"kind", "linear"}, {"factor", scaling.factor}};
    case RopeScaling::Kind::ntk: return {{"kind", "ntk"}, {"factor", scaling.factor}};
    case RopeScaling::Kind::llama3:
      return {{"kind", "llama3"},
              {"factor", scaling.factor},
              {"low_freq_factor", scaling.low_frequency_factor},
              {"high_freq_factor", scaling.high_frequency_factor},
              {"original_context", scaling.original_context}};
    case RopeScaling::Kind::yarn:
      return {{"kind", "yarn"},
              {"factor", scaling.factor},
              {"original_context", scaling.original_context},
              {"beta_fast", scaling.beta_fast},
              {"beta_slow", scaling.beta_slow},
              {"truncate", scaling.truncate},
              {"attention_factor", scaling.attention_factor}};
    default:
      return {{"kind", "longrope"},
              {"original_context", scaling.original_context},
              {"attention_factor", scaling.attention_factor},
              {"short_factor", scaling.short_factor},
              {"long_factor", scaling.long_factor}};
  }
}

Json bias_names(const ModelConfig::Biases& bias) {
  Json names = Json::array();
  for (const auto& [name, is_set] :
       {std::pair("qkv", bias.qkv), std::pair("attention_out", bias.attention_out),
        std::pair("mlp", bias.mlp), std::pair("head", bias.head)}) {
    if (is_set) names.push_back(name);
  }
  return names;
}

template <class Enum>
const char* name_among(Enum value, std::initializer_list<const char*> names) {
  return names.begin()[static_cast<size_t>(value)];
}

/// The keys that few models need, all spelled out.
Json rare_settings(const ModelConfig& model) {
  Json types = Json::array();
  for (const LayerType type : model.layer_types) types.push_back(name_among(type, {"sliding", "full"}));
  return {{"norm_placement", name_among(model.norm_placement, {"pre", "branch", "sandwich", "post"})},
          {"parallel_residual", model.parallel_residual},
          {"layer_scale", model.layer_scale},
          {"token_types", model.token_types},
          {"class_token", model.class_token},
          {"position_grid", model.position_grid},
          {"qk_norm_over", name_among(model.qk_norm_over, {"head", "projection"})},
          {"window", model.window},
          {"layer_types", types},
          {"window_rope_theta", model.window_rope_theta ? Json(*model.window_rope_theta) : Json()},
          {"rope_layers", model.rope_layers},
          {"rope_dim", model.rope_dim ? Json(*model.rope_dim) : Json()},
          {"embedding_scale", shortest(model.embedding_scale)},
          {"residual_scale", shortest(model.residual_scale)},
          {"logit_scale", shortest(model.logit_scale)},
          {"attention_scale", model.attention_scale > 0 ? Json(shortest(model.attention_scale)) : Json()},
          {"attention_cap", shortest(model.attention_cap)},
          {"logit_cap", shortest(model.logit_cap)}};
}

/// All that decides what the model computes.
Json all_settings(const ModelConfig& model) {
  Json settings = {{"layers", model.layers},
                   {"width", model.width},
                   {"heads", model.heads.query},
                   {"kv_heads", model.heads.kv},
                   {"head_dim", model.heads.dim},
                   {"ffn_width", model.ffn_width},
                   {"context", model.context},
                   {"rope_theta", model.rope_theta},
                   {"rope_scaling", scaling_section(model.rope_scaling)},
                   {"activation", activation_name(model)},
                   {"norm", model.norm.kind == op::NormKind::rms ? "rms" : "layer"},
                   {"norm_eps", shortest(model.norm.epsilon)},
                   {"position", name_among(model.position, {"rope", "learned", "none"})},
                   {"qk_norm", model.qk_norm},
                   {"tie_embeddings", model.tie_embeddings},
                   {"bias", bias_names(model.bias)},
                   {"vocab_size", model.vocab_size}};
  settings.update(rare_settings(model));
  return settings;
}

bool agree(const Json& one, const Json& other) {
  if (one.is_number_float() && other.is_number()) return is_nearly(one.get<double>(), other.get<double>());
  if (!one.is_structured() || one.type() != other.type()) return one == other;
  return std::equal(one.begin(), one.end(), other.begin(), other.end(), agree);
}

/// The keys that an import records of the common ones, in order. The family implies the rest.
std::vector<const char*> recorded_keys(const ModelConfig& model) {
  if (model.position != Position::rope)
    return {"layers", "width", "heads", "activation", "ffn_width", "context", "norm_eps", "tie_embeddings"};
  return {"layers",         "width",      "heads",    "kv_heads",
          "head_dim",       "ffn_width",  "context",  "rope_theta",
          "rope_scaling",   "activation", "norm_eps", model.gated ? "qk_norm" : "position",
          "tie_embeddings", "bias"};
}

}  // namespace

std::vector<bool> sliding_layers(const ModelConfig& model) {
  std::vector<bool> slides(model.layers);
  for (int64_t layer = 0; layer < model.layers; ++layer) slides[layer] = model.layer(layer).window > 0;
  return slides;
}

std::vector<bool> rotating_layers(const ModelConfig& model) {
  std::vector<bool> rotates(model.layers);
  for (int64_t layer = 0; layer < model.layers; ++layer) rotates[layer] = model.layer(layer).has_rope;
  return rotates;
}

std::vector<bool> all_but_every(int64_t period, const ModelConfig& model) {
  std::vector<bool> layers(model.layers, true);
  for (int64_t layer = period - 1; period > 0 && layer < model.layers; layer += period) layers[layer] = false;
  return layers;
}

void set_window(ModelConfig& model, int64_t window, const std::vector<bool>& slides) {
  model.window = window;
  model.layer_types.clear();
  for (const bool is_sliding : slides)
    model.layer_types.push_back(is_sliding ? LayerType::sliding : LayerType::full);
}

float query_scale(const ModelConfig& model) {
  return model.attention_scale > 0 ? model.attention_scale
                                   : static_cast<float>(1 / std::sqrt(model.heads.dim));
}

RopeScaling as_divisors(const ModelConfig& model) {
  RopeScaling scaling = model.rope_scaling;
  if (scaling.kind == RopeScaling::Kind::llama3) {
    ModelConfig plain = model;
    plain.rope_scaling = {};
    scaling = {.kind = RopeScaling::Kind::longrope};
    for (int64_t pair = 0; pair < model.rotated_dim() / 2; ++pair)
      scaling.long_factor.push_back(rope_frequency(plain, pair) / rope_frequency(model, pair));
    scaling.short_factor = scaling.long_factor;
  }
  if (scaling.kind == RopeScaling::Kind::longrope && scaling.short_factor == scaling.long_factor)
    scaling.original_context = model.context;
  return scaling;
}

ModelConfig simplified(ModelConfig model) {
  if (model.rope_scaling.kind == RopeScaling::Kind::ntk) {
    model.rope_theta = rope_base(model);
    model.rope_scaling = {};
  }
  if (model.position != Position::rope) model.rope_theta = ModelConfig{}.rope_theta;
  if (model.rope_dim == model.heads.dim) model.rope_dim.reset();
  if (is_nearly(model.attention_scale, 1 / std::sqrt(model.heads.dim))) model.attention_scale = 0;
  model.rope_layers = shortest_period(rotating_layers(model));

  const std::vector<bool> slides = shortest_period(sliding_layers(model));
  const bool has_sliding_layer = std::count(slides.begin(), slides.end(), true) > 0;
  const bool is_scaled = model.rope_scaling.kind != RopeScaling::Kind::none;
  if (!has_sliding_layer || (!is_scaled && is_nearly(model.window_rope_theta.value_or(0), model.rope_theta)))
    model.window_rope_theta.reset();
  const bool has_effect = has_sliding_layer && (model.window < model.context || model.window_rope_theta);
  has_effect ? set_window(model, model.window, slides) : set_window(model, 0, {true});
  return model;
}

Json model_section(const ModelConfig& model) {
  const Json all = all_settings(simplified(model));
  Json section = {{"family", model.gated ? "llama" : "gpt2"}};
  for (const char* key : recorded_keys(model)) {
    if (!all[key].is_null()) section[key] = all[key];
  }
  if (!model.gated && model.bias.qkv) section.erase("bias");
  if (!model.gated && all["bias"].empty()) section["bias"] = false;
  const Json usual = rare_settings({});
  for (const auto& entry : usual.items()) {
    if (all[entry.key()] != entry.value()) section[entry.key()] = all[entry.key()];
  }
  section["vocab_size"] = model.vocab_size;
  return section;
}

std::vector<std::string> differences(const ModelConfig& model, const ModelConfig& other) {
  const Json own = all_settings(simplified(model));
  const Json changed = all_settings(simplified(other));
  std::vector<std::string> found;
  for (const auto& entry : own.items()) {
    const std::string& key = entry.key();
    if (agree(entry.value(), changed[key])) continue;
    if (key == "rope_scaling" &&
        agree(scaling_section(as_divisors(model)), scaling_section(as_divisors(other))))
      continue;
    const auto text = [](const Json& value) { return value.is_null() ? "unset" : to_line(value); };
    found.push_back(
        fmt::format("model.{} would be {:.150}, not {:.150}", key, text(changed[key]), text(entry.value())));
  }
  return found;
}

}  // namespace dew
