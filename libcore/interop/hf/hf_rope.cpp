#include "interop/hf/hf_rope.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "interop/foreign_settings.h"
#include "model/rope_angles.h"

namespace dew {
namespace {

constexpr const char* kOriginalContextKey = "original_max_position_embeddings";
constexpr Settings::Interval kRotatingShare{.most = 1, .open_below = true};

double yarn_magnitude(double factor, double weight = 1) {
  return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1;
}

double longrope_magnitude(double factor, int64_t original_context) {
  if (factor <= 1 || original_context == 1) return 1;
  return std::sqrt(1 + std::log(factor) / std::log(static_cast<double>(original_context)));
}

double context_ratio(const ModelConfig& model) {
  return static_cast<double>(model.context) / static_cast<double>(model.rope_scaling.original_context);
}

int64_t rotating_part(const ModelConfig& model, double share) {
  return static_cast<int64_t>(static_cast<double>(model.heads.dim) * share);
}

class HfRopeReader {
 public:
  HfRopeReader(Settings& config, const HfRope& usual, ModelConfig& model)
      : config_(config), usual_(usual), model_(model), scaling_(model.rope_scaling) {}

  void read() {
    require_usual(config_, "rope_interleaved", false, "interleaved rotations");
    model_.rope_theta = config_.number(usual_.theta_key, usual_.theta, {.least = 1});
    read_share(config_, usual_.fraction_key);
    const auto parameters = [&](Settings& rope) { read_parameters(rope); };
    if (usual_.window_theta > 0) {
      model_.window_rope_theta = config_.number("rope_local_base_freq", usual_.window_theta, {.least = 1});
      config_.section("rope_parameters", [&](Settings& by_type) {
        by_type.section("full_attention", parameters);
        by_type.section("sliding_attention", [&](Settings& rope) { read_sliding_parameters(rope); });
      });
    }
    // transformers 4 writes rope_scaling and 5 rope_parameters. If both are present, rope_scaling wins.
    if (const Json* added = config_.raw("rope_scaling"); added != nullptr && !added->empty()) {
      config_.section("rope_scaling", parameters);
    } else if (usual_.window_theta == 0) {
      config_.section("rope_parameters", parameters);
    }
  }

 private:
  void read_share(Settings& settings, const char* key) {
    if (key == nullptr)
      return require_usual(settings, "partial_rotary_factor", 1,
                           "rotating part of a head in this architecture");
    share_ = settings.number(key, share_, kRotatingShare);
    model_.rope_dim = rotating_part(model_, share_);
    if (model_.rope_dim == 0) settings.refuse(key, "leaves nothing of a head to rotate");
  }

  void read_sliding_parameters(Settings& rope) {
    rope.word("rope_type", "default", {"default"});
    if (rope.has("rope_theta")) model_.window_rope_theta = rope.number("rope_theta", 1, {.least = 1});
  }

  void read_parameters(Settings& rope) {
    using enum RopeScaling::Kind;
    model_.rope_theta = rope.number("rope_theta", model_.rope_theta, {.least = 1});
    read_share(rope, usual_.fraction_key != nullptr ? "partial_rotary_factor" : nullptr);
    const std::string key = rope.has("rope_type") ? "rope_type" : "type";
    // Early Phi-3 folders have two other names for LongRoPE.
    scaling_.kind =
        usual_.longrope_context > 0
            ? rope.choice<RopeScaling::Kind>(
                  key, "default",
                  {{"default", none}, {"longrope", longrope}, {"su", longrope}, {"yarn", longrope}})
            : rope.choice<RopeScaling::Kind>(key, "default",
                                             {{"default", none},
                                              {"linear", linear},
                                              {"llama3", llama3},
                                              {"yarn", yarn},
                                              {"longrope", longrope}});
    if (scaling_.kind != none && scaling_.kind != linear) read_original_context(rope);
    if (scaling_.kind == yarn) return read_yarn(rope);
    if (scaling_.kind == longrope) return read_longrope(rope);
    require_usual(rope, "attention_factor", 1, "scaled rotations without YaRN or LongRoPE");
    if (scaling_.kind != none) scaling_.factor = required_factor(rope, "factor");
    if (scaling_.kind != llama3) return;
    scaling_.low_frequency_factor = required_factor(rope, "low_freq_factor");
    scaling_.high_frequency_factor = required_factor(rope, "high_freq_factor");
  }

  static double required_factor(Settings& rope, const std::string& key) {
    if (!rope.has(key)) rope.refuse(key, "is missing");
    return rope.number(key, 1, Settings::kPositive);
  }

  void read_original_context(Settings& rope) {
    const int64_t outer = config_.integer(kOriginalContextKey, usual_.longrope_context, 1, kMaxModelContext);
    scaling_.original_context =
        rope.integer(kOriginalContextKey, outer > 0 ? outer : model_.context, 1, kMaxModelContext);
    // transformers 4 would take the inner one, and 5 the outer.
    if (outer == 0 || outer == scaling_.original_context) return;
    config_.refuse(kOriginalContextKey,
                   fmt::format("is {}, but the RoPE scaling has {}; give both the same value", outer,
                               scaling_.original_context));
  }

  void read_yarn(Settings& rope) {
    scaling_.factor = rope.number("factor", context_ratio(model_), Settings::kPositive);
    scaling_.beta_fast = rope.number("beta_fast", scaling_.beta_fast, Settings::kPositive);
    scaling_.beta_slow = rope.number("beta_slow", scaling_.beta_slow, Settings::kPositive);
    scaling_.truncate = rope.boolean("truncate", true);
    const double above = rope.number("mscale", 0, Settings::kFromZero);
    const double below = rope.number("mscale_all_dim", 0, Settings::kFromZero);
    const double implied = above > 0 && below > 0 ? yarn_magnitude(scaling_.factor, above) /
                                                        yarn_magnitude(scaling_.factor, below)
                                                  : yarn_magnitude(scaling_.factor);
    scaling_.attention_factor = rope.number("attention_factor", implied, Settings::kPositive);
  }

  void read_longrope(Settings& rope) {
    const std::vector<double> ones(model_.rotated_dim() / 2, 1);
    for (const auto& [key, factors] : {std::pair("short_factor", &scaling_.short_factor),
                                       std::pair("long_factor", &scaling_.long_factor)}) {
      if (!rope.has(key)) rope.refuse(key, "is missing");
      *factors = rope.numbers(key, ones, Settings::kPositive);
    }
    const double factor = rope.number("factor", context_ratio(model_), Settings::kPositive);
    scaling_.attention_factor = rope.number(
        "attention_factor", longrope_magnitude(factor, scaling_.original_context), Settings::kPositive);
  }

  Settings& config_;
  const HfRope& usual_;
  ModelConfig& model_;
  RopeScaling& scaling_;
  double share_ = usual_.fraction;
};

Json hf_rope_scaling(const ModelConfig& model) {
  using enum RopeScaling::Kind;
  const RopeScaling& scaling = model.rope_scaling;
  Json written;
  const auto unless_implied = [&](const char* key, double value, double implied) {
    if (std::abs(value / implied - 1) > 1e-7) written[key] = value;
  };
  if (scaling.kind == linear) return {{"rope_type", "linear"}, {"factor", scaling.factor}};
  if (scaling.kind == llama3) {
    return {{"rope_type", "llama3"},
            {"factor", scaling.factor},
            {"low_freq_factor", scaling.low_frequency_factor},
            {"high_freq_factor", scaling.high_frequency_factor},
            {kOriginalContextKey, scaling.original_context}};
  }
  if (scaling.kind == yarn) {
    written = {
        {"rope_type", "yarn"}, {"factor", scaling.factor}, {kOriginalContextKey, scaling.original_context}};
    unless_implied("beta_fast", scaling.beta_fast, RopeScaling{}.beta_fast);
    unless_implied("beta_slow", scaling.beta_slow, RopeScaling{}.beta_slow);
    unless_implied("attention_factor", scaling.attention_factor, yarn_magnitude(scaling.factor));
    if (!scaling.truncate) written["truncate"] = false;
  }
  if (scaling.kind == longrope) {
    // transformers 4's Phi-3 takes these three keys and no others.
    written = {
        {"type", "longrope"}, {"short_factor", scaling.short_factor}, {"long_factor", scaling.long_factor}};
    unless_implied("attention_factor", scaling.attention_factor,
                   longrope_magnitude(context_ratio(model), scaling.original_context));
  }
  return written;
}

}  // namespace

void read_hf_rope(Settings& config, const HfRope& usual, ModelConfig& model) {
  HfRopeReader(config, usual, model).read();
}

void write_hf_rope(const ModelConfig& model, const HfRope& usual, Json& config) {
  // Where the class rotates more of a head than the model does, LongRoPE's factors would be too few.
  const bool is_rotation_kept = usual.fraction_key != nullptr || model.rotated_dim() == model.heads.dim;
  const bool is_longrope = is_rotation_kept && model.rope_scaling.kind == RopeScaling::Kind::longrope;
  const bool is_scaling_kept = is_longrope || (is_rotation_kept && usual.longrope_context == 0);
  config[usual.theta_key] = rope_base(model);
  config["rope_scaling"] = is_scaling_kept ? hf_rope_scaling(model) : Json();
  if (is_longrope || usual.longrope_context > 0)
    config[kOriginalContextKey] = is_longrope ? model.rope_scaling.original_context : model.context;
  if (usual.window_theta > 0)
    config["rope_local_base_freq"] = model.window_rope_theta.value_or(rope_base(model));
  if (usual.fraction_key == nullptr) return;
  const double share = static_cast<double>(model.rotated_dim()) / static_cast<double>(model.heads.dim);
  // transformers rounds the product down.
  config[usual.fraction_key] =
      rotating_part(model, share) < model.rotated_dim() ? std::nextafter(share, 1) : share;
}

}  // namespace dew
