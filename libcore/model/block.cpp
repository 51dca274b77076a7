#include "model/block.h"

#include <cmath>
#include <utility>

#include "model/lora/lora.h"

namespace dew {
namespace {

using Norms = NormPlacement;

/// A projection from the residual stream.
layers::Linear::Options from_stream(const ModelConfig& config, int64_t outputs, bool bias,
                                    std::vector<FusedPart> parts = {}) {
  const float modern = 1 / std::sqrt(static_cast<float>(config.width));
  return {.inputs = config.width,
          .outputs = outputs,
          .deviation = config.init == Init::modern ? modern : kGpt2Deviation,
          .bias = bias,
          .parts = std::move(parts)};
}

/// A projection into the residual stream. It starts at zero, or is scaled down by depth as in GPT-2.
layers::Linear::Options to_stream(const ModelConfig& config, int64_t inputs, bool bias) {
  const float gpt2 = kGpt2Deviation / std::sqrt(static_cast<float>(2 * config.layers));
  return {.inputs = inputs,
          .outputs = config.width,
          .deviation = config.init == Init::modern ? 0 : gpt2,
          .bias = bias};
}

layers::Linear::Options qkv_projection(const ModelConfig& config) {
  const op::Heads& heads = config.heads;
  const int64_t keys = heads.kv * heads.dim;
  layers::Linear::Options options = from_stream(
      config, heads.packed_width(), config.bias.qkv,
      {{"q", 0, heads.query_width()}, {"k", heads.key_offset(0), keys}, {"v", heads.value_offset(0), keys}});
  options.head_rows = heads.dim;
  return options;
}

std::optional<ParameterSpec> qk_gain(const ParameterScope& scope, const ModelConfig& config, int64_t heads) {
  if (!config.qk_norm) return std::nullopt;
  const int64_t width = config.heads.dim * (config.qk_norm_over == QkNormOver::projection ? heads : 1);
  return scope.declare({.name = "weight", .shape = {1, width}, .role = Role::vector, .initial_mean = 1});
}

LoraLinear up_projection(const ParameterScope& scope, const ModelConfig& config) {
  const int64_t hidden = config.ffn_width;
  if (!config.gated) return {scope / "up", from_stream(config, hidden, config.bias.mlp), config.lora};
  return {scope / "gate_up",
          from_stream(config, 2 * hidden, config.bias.mlp, {{"gate", 0, hidden}, {"up", hidden, hidden}}),
          config.lora};
}

}  // namespace

SelfAttention::SelfAttention(const ParameterScope& scope, const ModelConfig& config, int64_t window)
    : name_(scope.name()),
      heads_(config.heads),
      epsilon_(config.norm.epsilon),
      norms_projection_(config.qk_norm_over == QkNormOver::projection),
      window_(window),
      scoring_{.scale = config.attention_scale, .cap = config.attention_cap},
      qkv_(scope / "qkv", qkv_projection(config), config.lora),
      q_norm_(qk_gain(scope / "q_norm", config, heads_.query)),
      k_norm_(qk_gain(scope / "k_norm", config, heads_.kv)),
      out_(scope / "out", to_stream(config, heads_.query_width(), config.bias.attention_out), config.lora) {}

Tensor SelfAttention::operator()(Builder& graph, const Tensor& x, const AttentionInputs& inputs,
                                 const RopeTable& rope) const {
  const Tensor qkv = layers::rope(graph, name_,
                                  {.qkv = qkv_(graph, x),
                                   .positions = inputs.positions,
                                   .angles = rope.angles,
                                   .bounds = inputs.extents ? inputs.extents : inputs.bounds,
                                   .q_gain = graph.parameter(q_norm_, /*master=*/true),
                                   .k_gain = graph.parameter(k_norm_, /*master=*/true),
                                   .heads = heads_,
                                   .epsilon = epsilon_,
                                   .norms_projection = norms_projection_,
                                   .short_length = rope.short_length});
  if (inputs.cache_slots > 0) {
    const int64_t ring = window_ > 0 ? inputs.ring : 0;
    const op::DecodeAttention decode{.qkv = qkv,
                                     .starts = ring > 0 ? inputs.ring_starts : inputs.cache_starts,
                                     .positions = inputs.positions,
                                     .heads = heads_,
                                     .window = window_,
                                     .ring = ring,
                                     .scoring = scoring_};
    return out_(graph, layers::cached_attention(graph, name_, decode,
                                                ring > 0 ? inputs.ring_slots : inputs.cache_slots));
  }
  const op::Attention attention{.qkv = qkv,
                                .bounds = inputs.bounds,
                                .heads = heads_,
                                .length = inputs.length,
                                .causal = inputs.causal,
                                .window = window_,
                                .scoring = scoring_};
  return out_(graph, layers::attention(graph, name_, attention));
}

Mlp::Mlp(const ParameterScope& scope, const ModelConfig& config)
    : name_(scope.name()),
      activation_(config.activation),
      gated_(config.gated),
      is_adapted_(config.lora.has_value()),
      up_(up_projection(scope, config)),
      down_(scope / "down", to_stream(config, config.ffn_width, config.bias.mlp), config.lora) {}

Tensor Mlp::operator()(Builder& graph, const Tensor& x) const {
  if (!gated_) return down_(graph, up_(graph, x, activation_));
  const Tensor gate_up = up_(graph, x);
  Tensor out;
  // Under LoRA the gate's output is a fifth of the activations, and far cheaper to compute again than to
  // keep.
  graph.recomputable([&] { out = down_(graph, layers::gate(graph, name_, gate_up, activation_)); },
                     is_adapted_);
  return out;
}

StreamNorm::StreamNorm(const ParameterScope& scope, const ModelConfig& config)
    : norm_(scope, config.width, config.norm) {
  if (config.is_conditioned) modulation_.emplace(scope, config.width, /*shifts=*/true);
}

Tensor StreamNorm::operator()(Builder& graph, layers::Stream& stream, const Tensor& condition) const {
  const Tensor x = norm_(graph, stream);
  return modulation_ ? (*modulation_)(graph, x, condition) : x;
}

Block::BranchOutput::BranchOutput(const ParameterScope& scope, const ModelConfig& config) {
  if (config.norm_placement == Norms::sandwich) norm.emplace(scope / "out_norm", config.width, config.norm);
  if (config.layer_scale)
    norm.emplace(scope / "scale", config.width, layers::NormSettings{op::NormKind::none});
  if (config.is_conditioned) gate.emplace(scope, config.width, /*shifts=*/false);
}

Block::Block(const ParameterScope& scope, const ModelConfig& config, const LayerConfig& layer)
    : norms_(config.norm_placement),
      is_parallel_(config.parallel_residual),
      residual_scale_(config.residual_scale),
      dropout_(config.dropout),
      attention_norm_(scope / "attention_norm", config),
      attention_(scope / "attention", config, layer.window),
      mlp_norm_(scope / "mlp_norm", config),
      mlp_(scope / "mlp", config),
      attention_output_(scope / "attention", config),
      mlp_output_(scope / "mlp", config) {}

void Block::operator()(Builder& graph, layers::Stream& stream, const Inputs& inputs) const {
  const auto attention = [&](const Tensor& x) { return attention_(graph, x, inputs.attention, inputs.rope); };
  const auto mlp = [&](const Tensor& x) { return mlp_(graph, x); };
  residual(graph, stream, inputs, attention_norm_, attention, attention_output_);
  const Tensor held_back = is_parallel_ ? std::exchange(stream.branch, {}) : Tensor{};
  residual(graph, stream, inputs, mlp_norm_, mlp, mlp_output_);
  if (held_back)
    stream.branch = layers::add(graph, graph.info(stream.branch).name + ".both", held_back, stream.branch);
}

void Block::residual(Builder& graph, layers::Stream& stream, const Inputs& inputs, const StreamNorm& norm,
                     FunctionRef<Tensor(const Tensor&)> branch, const BranchOutput& output) const {
  const Tensor& condition = inputs.condition;
  const bool norms_first = norms_ == Norms::pre || norms_ == Norms::sandwich;
  if (!norms_first && stream.branch)
    stream = {.sum = layers::add(graph, graph.info(stream.branch).name + ".sum", stream.sum, stream.branch)};

  layers::Stream result{.sum = branch(norms_first ? norm(graph, stream, condition) : stream.sum)};
  if (norms_ == Norms::branch) result.sum = norm(graph, result, condition);
  if (output.norm) result.sum = (*output.norm)(graph, result);
  stream.branch = layers::scale(graph, layers::dropout(graph, result.sum, dropout_, inputs.attention.places),
                                residual_scale_);
  if (output.gate) stream.branch = (*output.gate)(graph, stream.branch, condition);
  if (norms_ == Norms::post) stream = {.sum = norm(graph, stream, condition)};
}

std::vector<std::string> lora_targets(const ModelConfig& config) {
  std::vector<ParameterSpec> parameters;
  const Block block(ParameterScope(parameters).frozen(), config, {});
  std::vector<std::string> names;
  for (const ParameterSpec& parameter : parameters) {
    for (const FusedPart& part : adaptable_parts(parameter)) names.push_back(part.name);
  }
  return names;
}

}  // namespace dew
