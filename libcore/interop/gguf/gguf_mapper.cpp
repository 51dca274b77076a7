#include "interop/gguf/gguf_mapper.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "interop/foreign_settings.h"
#include "interop/model_section.h"
#include "model/rope_angles.h"

namespace dew {
namespace {

constexpr const char* kDivisorsTensor = "rope_freqs.weight";
constexpr const char* kShortFactorsTensor = "rope_factors_short.weight";
constexpr const char* kLongFactorsTensor = "rope_factors_long.weight";
constexpr const char* kGgufOriginalContext = "rope.scaling.original_context_length";

/// llama.cpp multiplies YaRN's own magnitude by rope.scaling.attn_factor.
double usual_yarn_magnitude(const RopeScaling& scaling) {
  return 0.1 * std::log(scaling.factor) + 1;
}

/// The file keeps only the divisors. Where they are Llama 3's, that scaling is recovered, since more programs
/// take it than take the equivalent LongRoPE.
RopeScaling scaling_from_divisors(ModelConfig model, const std::vector<double>& divisors) {
  const auto is_close = [](double one, double other) { return std::abs(one / other - 1) < 1e-5; };
  model.rope_scaling = {.kind = RopeScaling::Kind::llama3};
  for (const double divisor : divisors)
    model.rope_scaling.factor = std::max(model.rope_scaling.factor, divisor);
  for (int64_t original = 1; original <= kMaxModelContext; original *= 2) {
    model.rope_scaling.original_context = original;
    if (std::ranges::equal(as_divisors(model).long_factor, divisors, is_close)) return model.rope_scaling;
  }
  RopeScaling scaling{.kind = RopeScaling::Kind::longrope, .original_context = model.context};
  scaling.short_factor = scaling.long_factor = divisors;
  return scaling;
}

}  // namespace

void GgufMapper::sizes(ModelConfig& model) {
  require_usual("expert_count", "0", "mixtures of experts");
  require_usual("attention.causal", "true", "attention in both directions");
  size("context_length", model.context);
  size("embedding_length", model.width);
  layers("block_count", model);
  size("feed_forward_length", model.ffn_width);
  size("attention.head_count", model.heads.query);
  const bool is_rms = model.norm.kind == op::NormKind::rms;
  number(is_rms ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon", model.norm.epsilon,
         1e-5);
  size("token_embd.weight", model.vocab_size);
  bool has_head = !model.tie_embeddings;
  flag("output.weight", has_head, false);
  model.tie_embeddings = !has_head;
  if (!is_reading()) return;
  model.heads.kv = model.heads.query;
  model.heads.dim = model.width / model.heads.query;
}

void GgufMapper::rope(ModelConfig& model, const GgufRope& support) {
  op::Heads& heads = model.heads;
  if (!is_reading()) written()["vocab_size"] = model.vocab_size;
  size("attention.head_count_kv", heads.kv, heads.query);
  size("attention.key_length", heads.dim, heads.dim);
  int64_t value_dim = heads.dim;
  size("attention.value_length", value_dim, heads.dim);
  if (value_dim != heads.dim)
    given().refuse("attention.value_length", "differs from key_length, which dew does not support");
  int64_t rotated = support.is_partial && !is_reading() ? model.rotated_dim() : heads.dim;
  size("rope.dimension_count", rotated, heads.dim);
  if (rotated > heads.dim || (rotated < heads.dim && !support.is_partial))
    given().refuse("rope.dimension_count",
                   fmt::format("is {}, but the heads have {} elements", rotated, heads.dim));
  if (is_reading()) model.rope_dim = rotated;
  double theta = rope_base(model);
  number("rope.freq_base", theta, 10000);
  if (!is_reading()) return write_scaling(model, support);
  model.rope_theta = theta;
  read_scaling(model, support);
}

void GgufMapper::read_scaling(ModelConfig& model, const GgufRope& support) {
  using enum RopeScaling::Kind;
  RopeScaling& scaling = model.rope_scaling;
  const std::string type =
      given().word("rope.scaling.type", "linear", {"none", "linear", "yarn", "longrope"});
  // Older files have the second key. 0 means that it is unset.
  const double factor = given().number(
      has("rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear", 0, Settings::kFromZero);
  if (type != "none" && factor != 0 && (factor != 1 || type == "yarn"))
    scaling = {.kind = type == "yarn" ? yarn : linear, .factor = factor};
  if (scaling.kind == yarn && !support.has_yarn)
    given().refuse("rope.scaling.type", "is yarn, which dew does not support in this architecture");

  const auto factors = [&](const char* tensor, bool is_supported) {
    if (!has(tensor)) given().refuse(tensor, "is missing");
    if (!is_supported || scaling.kind != none)
      given().refuse(tensor, "is a tensor that dew cannot apply to this model");
    return given().numbers(tensor, std::vector<double>(model.rotated_dim() / 2, 1), Settings::kPositive);
  };
  if (has(kDivisorsTensor))
    scaling = scaling_from_divisors(model, factors(kDivisorsTensor, support.has_divisors));
  const bool is_longrope = has(kLongFactorsTensor) || has(kShortFactorsTensor);
  if (!is_longrope && scaling.kind != yarn)
    return require_usual("rope.scaling.attn_factor", "1", "scaled rotations without YaRN or LongRoPE");

  size(kGgufOriginalContext, scaling.original_context, model.context);
  number("rope.scaling.attn_factor", scaling.attention_factor, 1);
  if (is_longrope) {
    scaling.short_factor = factors(kShortFactorsTensor, support.has_longrope);
    scaling.long_factor = factors(kLongFactorsTensor, support.has_longrope);
    scaling.kind = longrope;
    return;
  }
  number("rope.scaling.yarn_attn_factor", scaling.attention_factor,
         scaling.attention_factor * usual_yarn_magnitude(scaling));
  number("rope.scaling.yarn_beta_fast", scaling.beta_fast, scaling.beta_fast);
  number("rope.scaling.yarn_beta_slow", scaling.beta_slow, scaling.beta_slow);
}

void GgufMapper::write_scaling(const ModelConfig& model, const GgufRope& support) {
  using enum RopeScaling::Kind;
  const RopeScaling scaling = as_divisors(model);
  Json& keys = written();
  if (scaling.kind == linear || (scaling.kind == yarn && support.has_yarn)) {
    keys["rope.scaling.type"] = scaling.kind == yarn ? "yarn" : "linear";
    keys["rope.scaling.factor"] = scaling.factor;
    if (scaling.kind == linear) return;
    keys[kGgufOriginalContext] = scaling.original_context;
    keys["rope.scaling.attn_factor"] = scaling.attention_factor / usual_yarn_magnitude(scaling);
  }
  // Where the architecture rotates more of a head than the model does, the factors would be too few.
  if (scaling.kind != longrope || (!support.is_partial && model.rotated_dim() < model.heads.dim)) return;
  if (support.has_divisors && scaling.short_factor == scaling.long_factor && scaling.attention_factor == 1) {
    keys[kDivisorsTensor] = scaling.long_factor;
  } else if (support.has_longrope) {
    keys["rope.scaling.type"] = "longrope";
    keys[kGgufOriginalContext] = scaling.original_context;
    keys["rope.scaling.attn_factor"] = scaling.attention_factor;
    keys[kLongFactorsTensor] = scaling.long_factor;
    keys[kShortFactorsTensor] = scaling.short_factor;
  }
}

void GgufMapper::biases(ModelConfig& model) {
  ModelConfig::Biases& bias = model.bias;
  bias.qkv = bias.attention_out = bias.qkv || bias.attention_out;
  flag("blk.0.attn_q.bias", bias.qkv, false);
  flag("blk.0.attn_output.bias", bias.attention_out, false);
  flag("blk.0.ffn_down.bias", bias.mlp, false);
  require(!bias.qkv || model.heads.query_width() == model.width,
          "with an attention model.bias, model.heads times model.head_dim must be model.width");
}

void GgufMapper::window(ModelConfig& model, int64_t usual_size, int64_t period) {
  const std::string pattern = "attention.sliding_window_pattern";
  int64_t length = model.window == 0 && usual_size > 0 ? model.context : model.window;
  if (maps(length > 0)) size_or_none("attention.sliding_window", length, usual_size);
  if (!is_reading()) return;
  const bool is_listed = has(pattern) && given().raw(pattern)->is_array();
  if (!is_listed) size_or_none(pattern, period, period);
  std::vector<bool> slides = all_but_every(period, model);
  if (is_listed) switches(pattern, slides);
  set_window(model, length, slides);
}

}  // namespace dew
