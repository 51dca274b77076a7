#include "model/model_config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/error.h"
#include "io/json/settings.h"

namespace dew {
namespace {

constexpr int64_t kMaxLayers = 1024;
constexpr int64_t kMaxWidth = 1 << 17;
constexpr int64_t kMaxHeads = 1024;
constexpr int64_t kMaxHeadDim = 1024;
constexpr int64_t kMaxClasses = 1 << 22;
/// A grid is far shorter along any axis than a text is.
constexpr double kGridRopeTheta = 100;

/// Heads of 64 where the width allows several, else of 32, else one.
int64_t default_heads(int64_t width) {
  if (width >= 256 && width % 64 == 0) return width / 64;
  return width % 32 == 0 ? width / 32 : 1;
}

op::Heads read_heads(Settings& settings, int64_t width) {
  op::Heads heads;
  heads.query = settings.integer("heads", default_heads(width), 1, kMaxHeads);
  heads.kv = settings.integer("kv_heads", heads.query, 1, kMaxHeads);
  if (heads.query % heads.kv != 0) {
    settings.refuse("kv_heads", fmt::format("({}) must divide model.heads ({})", heads.kv, heads.query));
  }
  if (!settings.has("head_dim") && (width % heads.query != 0 || width / heads.query > kMaxHeadDim)) {
    settings.refuse("heads", fmt::format("({}) must divide model.width ({}) into heads of at most {}; or set "
                                         "model.head_dim",
                                         heads.query, width, kMaxHeadDim));
  }
  heads.dim = settings.integer("head_dim", width / heads.query, 1, kMaxHeadDim);
  return heads;
}

void read_mlp(Settings& settings, bool llama, ModelConfig& config) {
  using enum op::Activation;
  std::tie(config.activation, config.gated) =
      settings.choice<std::pair<op::Activation, bool>>("activation", llama ? "swiglu" : "gelu",
                                                       {{"swiglu", {silu, true}},
                                                        {"geglu", {gelu, true}},
                                                        {"reglu", {relu, true}},
                                                        {"gelu", {gelu, false}},
                                                        {"gelu_erf", {gelu_erf, false}},
                                                        {"relu", {relu, false}},
                                                        {"silu", {silu, false}},
                                                        {"tanh", {tanh, false}},
                                                        {"sigmoid", {sigmoid, false}}});
  // Three matrices at 8/3 of the width hold as many weights as two at 4 times.
  const int64_t default_width = config.gated ? round_up(config.width * 8 / 3, 64) : 4 * config.width;
  config.ffn_width = settings.integer("ffn_width", default_width, 1, 4 * kMaxWidth);
}

void read_llama3_scaling(Settings& settings, RopeScaling& scaling) {
  scaling.low_frequency_factor =
      settings.number("low_freq_factor", scaling.low_frequency_factor, Settings::kPositive);
  scaling.high_frequency_factor =
      settings.number("high_freq_factor", scaling.high_frequency_factor, Settings::kPositive);
  if (scaling.high_frequency_factor <= scaling.low_frequency_factor) {
    settings.refuse("high_freq_factor", "must be above low_freq_factor");
  }
}

void read_yarn_scaling(Settings& settings, RopeScaling& scaling) {
  scaling.beta_fast = settings.number("beta_fast", scaling.beta_fast, Settings::kPositive);
  scaling.beta_slow = settings.number("beta_slow", scaling.beta_slow, Settings::kPositive);
  if (scaling.beta_fast < scaling.beta_slow) settings.refuse("beta_fast", "must be at least beta_slow");
  scaling.truncate = settings.boolean("truncate", scaling.truncate);
  scaling.attention_factor = 0.1 * std::log(scaling.factor) + 1;
}

std::vector<double> read_pair_factors(Settings& settings, const std::string& key, int64_t pairs) {
  if (!settings.has(key)) settings.refuse(key, "is missing");
  return settings.numbers(key, std::vector<double>(pairs), Settings::kPositive);
}

RopeScaling read_rope_scaling(Settings& settings, int64_t pairs) {
  using enum RopeScaling::Kind;
  RopeScaling scaling;
  scaling.kind = settings.choice<RopeScaling::Kind>("kind", "none",
                                                    {{"none", none},
                                                     {"linear", linear},
                                                     {"ntk", ntk},
                                                     {"llama3", llama3},
                                                     {"yarn", yarn},
                                                     {"longrope", longrope}});
  scaling.factor = settings.number("factor", scaling.factor, {.least = 1});
  switch (scaling.kind) {
    case llama3: read_llama3_scaling(settings, scaling); break;
    case yarn: read_yarn_scaling(settings, scaling); break;
    case longrope:
      scaling.short_factor = read_pair_factors(settings, "short_factor", pairs);
      scaling.long_factor = read_pair_factors(settings, "long_factor", pairs);
      break;
    case none:
      if (scaling.factor != 1) settings.refuse("factor", "needs a kind: linear, ntk, llama3 or yarn");
      [[fallthrough]];
    default: return scaling;
  }
  scaling.original_context =
      settings.integer("original_context", scaling.original_context, 1, kMaxModelContext);
  if (scaling.kind != llama3)
    scaling.attention_factor =
        settings.number("attention_factor", scaling.attention_factor, Settings::kPositive);
  return scaling;
}

/// A list that repeats over the blocks. Its entries are `names`, and it gives their indices.
std::vector<size_t> read_layer_pattern(Settings& settings, const std::string& key, const Json& names) {
  const Json& list = *settings.raw(key);
  std::vector<size_t> pattern;
  for (const Json& entry : list)
    pattern.push_back(std::find(names.begin(), names.end(), entry) - names.begin());
  if (!list.is_array() || list.empty() || std::ranges::count(pattern, names.size()) > 0) {
    settings.refuse(key, fmt::format("must be a list of {} and {}, not {:.60}", to_line(names[0]),
                                     to_line(names[1]), to_line(list)));
  }
  settings.record(key, list);
  return pattern;
}

// The keys from here on that few models need are recorded only where they are given.

void read_window(Settings& settings, ModelConfig& config) {
  if (settings.has("window")) config.window = settings.integer("window", 0, 0, kMaxModelContext);
  for (const char* key : {"layer_types", "window_rope_theta"}) {
    if (settings.has(key) && config.window == 0) settings.refuse(key, "needs model.window");
  }
  if (settings.has("window_rope_theta"))
    config.window_rope_theta = settings.number("window_rope_theta", 1, {.least = 1});
  if (!settings.has("layer_types")) return;
  config.layer_types.clear();
  for (const size_t type : read_layer_pattern(settings, "layer_types", Json::array({"sliding", "full"})))
    config.layer_types.push_back(static_cast<LayerType>(type));
}

void read_norm_layout(Settings& settings, ModelConfig& config) {
  using enum NormPlacement;
  if (settings.has("norm_placement")) {
    config.norm_placement = settings.choice<NormPlacement>(
        "norm_placement", "pre", {{"pre", pre}, {"branch", branch}, {"sandwich", sandwich}, {"post", post}});
  }
  config.parallel_residual =
      settings.has("parallel_residual") && settings.boolean("parallel_residual", false);
  if (config.parallel_residual && config.norm_placement == post)
    settings.refuse("parallel_residual", "needs another model.norm_placement than post");
  config.layer_scale = settings.has("layer_scale") && settings.boolean("layer_scale", false);
  if (config.layer_scale && config.norm_placement == sandwich)
    settings.refuse("layer_scale",
                    "needs another model.norm_placement than sandwich, whose norms have gains");
  if (!settings.has("qk_norm_over")) return;
  config.qk_norm_over = settings.choice<QkNormOver>(
      "qk_norm_over", "head", {{"head", QkNormOver::head}, {"projection", QkNormOver::projection}});
  if (!config.qk_norm) settings.refuse("qk_norm_over", "needs model.qk_norm");
}

void read_scales(Settings& settings, ModelConfig& config) {
  const auto read = [&](const char* key, float& value, bool may_be_zero) {
    if (settings.has(key))
      value = static_cast<float>(settings.number(key, value, {.least = may_be_zero ? 0 : 1e-6, .most = 1e6}));
  };
  read("embedding_scale", config.embedding_scale, false);
  read("residual_scale", config.residual_scale, false);
  read("attention_scale", config.attention_scale, false);
  read("attention_cap", config.attention_cap, true);
  if (config.vocab_size == 0) return;
  read("logit_scale", config.logit_scale, false);
  read("logit_cap", config.logit_cap, true);
}

void read_partial_rope(Settings& settings, ModelConfig& config) {
  for (const char* key : {"rope_dim", "rope_layers", "window_rope_theta"}) {
    if (settings.has(key) && config.position != Position::rope)
      settings.refuse(key, "needs model.position to be rope");
  }
  if (settings.has("rope_dim")) config.rope_dim = settings.integer("rope_dim", 2, 2, config.heads.dim);
  if (!settings.has("rope_layers")) return;
  const std::vector<size_t> pattern = read_layer_pattern(settings, "rope_layers", Json::array({false, true}));
  config.rope_layers.assign(pattern.begin(), pattern.end());
}

void read_position(Settings& settings, bool llama, ModelConfig& config) {
  config.position = settings.choice<Position>(
      "position", llama ? "rope" : "learned",
      {{"rope", Position::rope}, {"learned", Position::learned}, {"none", Position::none}});
  config.rope_theta =
      settings.number("rope_theta", config.grid ? kGridRopeTheta : config.rope_theta, {.least = 1});
  read_partial_rope(settings, config);
  const int64_t rotated = config.rotated_dim();
  if (config.position == Position::rope && rotated % 2 != 0) {
    settings.refuse(config.rope_dim ? "rope_dim" : "head_dim",
                    fmt::format("({}) must be even for rotary positions", rotated));
  }
  settings.section("rope_scaling",
                   [&](Settings& nested) { config.rope_scaling = read_rope_scaling(nested, rotated / 2); });
  if (config.position != Position::rope && config.rope_scaling.kind != RopeScaling::Kind::none) {
    settings.refuse("rope_scaling", "needs model.position to be rope");
  }
}

void read_encoder_inputs(Settings& settings, ModelConfig& config) {
  constexpr int64_t kMaxPositionGrid = 256;
  constexpr int64_t kMaxResizingValues = 1 << 25;
  if (config.vocab_size > 0 && settings.has("token_types"))
    config.token_types = settings.integer("token_types", 0, 0, kMaxClasses);
  if (!config.grid) return;
  for (const char* key : {"class_token", "position_grid"}) {
    if (settings.has(key) && (config.position != Position::learned || !config.grid->is_published()))
      settings.refuse(key, "needs model.image_size, and model.position to be learned");
  }
  config.class_token = settings.has("class_token") && settings.boolean("class_token", false);
  if (config.class_token) ++config.context;
  if (settings.has("position_grid"))
    config.position_grid = settings.integer("position_grid", 1, 1, kMaxPositionGrid);
  if (config.position_rows() != config.context &&
      config.position_rows() * config.context > kMaxResizingValues)
    settings.refuse("image_size", "gives too many patches for the positions to be interpolated to; lower it");
}

ModelConfig::Biases read_biases(Settings& settings, bool llama) {
  const std::vector<std::string> in_blocks = {"qkv", "attention_out", "mlp"};
  const std::vector<std::string> names = settings.subset(
      "bias", llama ? std::vector<std::string>{} : in_blocks, {"qkv", "attention_out", "mlp", "head"});
  const auto has = [&](std::string_view name) { return std::ranges::count(names, name) > 0; };
  return {.qkv = has("qkv"), .attention_out = has("attention_out"), .mlp = has("mlp"), .head = has("head")};
}

}  // namespace

LayerConfig ModelConfig::layer(int64_t index) const {
  const bool slides = window > 0 && layer_types[index % std::ssize(layer_types)] == LayerType::sliding;
  return {.window = slides ? window : 0,
          .has_rope = rope_layers[index % std::ssize(rope_layers)],
          .rope_theta = slides ? window_rope_theta : std::nullopt};
}

ModelConfig read_model_config(Settings& settings, DataShape data) {
  ModelConfig config;
  const bool is_text = data.vocab_size > 0;
  config.vocab_size = is_text && settings.has("vocab_size")
                          ? settings.integer("vocab_size", data.vocab_size, data.vocab_size, kMaxClasses)
                          : data.vocab_size;
  const bool llama = settings.word("family", "llama", {"llama", "gpt2"}) == "llama";
  config.layers = settings.integer("layers", 4, 1, kMaxLayers);
  config.width = settings.integer("width", 128, 1, kMaxWidth);
  config.heads = read_heads(settings, config.width);
  read_mlp(settings, llama, config);
  if (data.image) config.grid = PatchGrid::read(settings, *data.image);
  config.context =
      config.grid ? config.grid->count() : settings.integer("context", data.context, 1, kMaxModelContext);
  config.norm.kind = settings.choice<op::NormKind>(
      "norm", llama ? "rms" : "layer", {{"rms", op::NormKind::rms}, {"layer", op::NormKind::layer}});
  config.norm.epsilon = static_cast<float>(settings.number("norm_eps", 1e-5, {.least = 1e-30, .most = 1}));
  read_position(settings, llama, config);
  read_encoder_inputs(settings, config);
  config.qk_norm = settings.boolean("qk_norm", llama);
  read_norm_layout(settings, config);
  read_window(settings, config);
  read_scales(settings, config);
  config.tie_embeddings = !data.image && settings.boolean("tie_embeddings", is_text && !llama);
  config.bias = read_biases(settings, llama);
  config.dropout = static_cast<float>(settings.number("dropout", 0, {.least = 0, .most = 0.99}));
  config.init = settings.choice<Init>("init", llama ? "modern" : "gpt2",
                                      {{"modern", Init::modern}, {"gpt2", Init::gpt2}});
  return config;
}

ModelConfig stored_model_config(std::string_view config, const std::string& source, DataShape data) {
  const Json whole = parse_json(config, source);
  ModelConfig model;
  try {
    const Json part = {{"model", whole.contains("model") ? whole["model"] : Json()}};
    Settings stored(part, source);
    stored.section("model", [&](Settings& settings) {
      if (!data.image && !settings.has("context")) settings.refuse("context", "is missing");
      model = read_model_config(settings, data);
    });
    stored.finish();
  } catch (const UsageError& error) {
    throw DataError("{}", error.what());
  }
  return model;
}

}  // namespace dew
