#include "model/denoiser.h"

#include <cmath>

#include "graph/executor.h"

namespace dew {
namespace {

/// The sinusoidal time embedding has this many frequencies, from 1 to kHighestFrequency.
constexpr int64_t kTimeAngles = 16;
constexpr double kHighestFrequency = 200;

ModelConfig conditioned(ModelConfig config) {
  config.is_conditioned = true;
  return config;
}

layers::Linear::Options to_condition(const ModelConfig& config, int64_t inputs) {
  return {.inputs = inputs,
          .outputs = config.width,
          .deviation = 1 / std::sqrt(static_cast<float>(inputs)),
          .role = Role::head};
}

}  // namespace

Denoiser::Denoiser(const ParameterScope& scope, const ModelConfig& config, const Conditioning& conditioning)
    : labels_(conditioning.vocab_size > 0 ? 1 : conditioning.classes),
      patches_(scope, conditioned(config)),
      time_up_(scope / "time.up", to_condition(config, 2 * kTimeAngles)),
      time_down_(scope / "time.down", to_condition(config, config.width)),
      label_embedding_(scope / "label_embedding",
                       {.shape = {labels_ + 1, config.width}, .deviation = config.embedding_deviation()}),
      pixel_head_(output_layer(scope / "pixel_head", config, grid().values())) {
  if (conditioning.vocab_size == 0) return;
  ModelConfig text = config;
  text.grid.reset();
  text.vocab_size = conditioning.vocab_size;
  text.context = conditioning.length;
  text.layers = conditioning.layers;
  captions_ =
      CaptionEncoder{.text = CaptionTransformer(scope / "caption", text, conditioning.length),
                     .out = layers::Linear(scope / "caption.out", to_condition(config, config.width))};
}

Tensor Denoiser::operator()(Builder& graph) const {
  using enum op::Activation;
  const Tensor time = layers::cast(graph, graph.batch_input("time", DType::f32, {1, 2 * kTimeAngles}),
                                   graph.options().compute);
  Tensor sum = label_embedding_(graph, graph.batch_input("label", DType::i32, {1, 1}));
  sum = time_down_(graph, time_up_(graph, time, silu), none, sum);
  if (captions_) sum = captions_->out(graph, captions_->text(graph), none, sum);
  return patches_(graph, patches_.all_patches(), layers::activate(graph, "condition", sum, silu));
}

void Denoiser::fill(Inputs& inputs, int64_t example, std::span<const float> noisy, double time,
                    const Condition& condition) const {
  patches_.fill(inputs, example, patches_.all_patches(), noisy);
  const std::span<float> features = inputs.cleared<float>("time", example);
  for (int64_t index = 0; index < kTimeAngles; ++index) {
    const double angle = time * std::pow(kHighestFrequency, static_cast<double>(index) / (kTimeAngles - 1));
    features[index] = static_cast<float>(std::cos(angle));
    features[kTimeAngles + index] = static_cast<float>(std::sin(angle));
  }
  inputs.cleared<int32_t>("label", example)[0] =
      static_cast<int32_t>(condition.caption ? 0 : condition.label.value_or(labels_));
  if (captions_) captions_->text.fill(inputs, example, condition.caption.value_or(std::vector<int32_t>()));
}

}  // namespace dew
