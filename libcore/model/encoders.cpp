#include "model/encoders.h"

#include <cmath>

namespace dew {

PatchEncoder::PatchEncoder(const ParameterScope& scope, const ModelConfig& config)
    : grid_(config.grid.value()),
      transformer_(frozen_under_lora(scope, config), config),
      // Pixels are in [-1, 1], and a patch's embedding should be no smaller than its position's.
      patch_embedding_(
          frozen_under_lora(scope, config) / "patch_embedding",
          {.inputs = features(),
           .outputs = config.width,
           .deviation = 2 * config.embedding_deviation() / std::sqrt(static_cast<float>(grid_.values())),
           .bias = true,
           // A new head's rate would wipe out a pretrained one.
           .role = grid_.is_published() ? Role::embedding : Role::head}) {
  if (config.class_token)
    class_token_.emplace(
        frozen_under_lora(scope, config) / "class_token",
        layers::Embedding::Options{.shape = {1, config.width}, .deviation = config.embedding_deviation()});
}

/// Puts it in place of each example's first row.
Tensor PatchEncoder::with_class_token(Builder& graph, const Tensor& embedded) const {
  const auto masked = [&](const std::string& mask, const Tensor& x) {
    return layers::pool(graph, mask + ".rows", x, graph.batch_input(mask, DType::f32, {length(), 1}), 1);
  };
  const Tensor patches = masked("is_patch", embedded);
  const Tensor tokens = class_token_.value()(graph, first_row_ids(graph, "class_token", embedded));
  return layers::add(graph, "embedded", patches, masked("is_class_token", tokens));
}

Tensor PatchEncoder::operator()(Builder& graph, const Input& input, const Tensor& condition) const {
  const Tensor patches = graph.batch_input(input.name, DType::f32, {input.length, features()});
  const AttentionInputs attention{
      .positions = graph.batch_input(input.name + ".positions", DType::i32, {input.length, 1}),
      .length = input.length,
      .causal = false};
  const Tensor embedded = patch_embedding_(graph, layers::cast(graph, patches, graph.options().compute));
  return transformer_(graph, class_token_ ? with_class_token(graph, embedded) : embedded, attention,
                      condition);
}

Tensor PatchEncoder::pooled(Builder& graph) const {
  return layers::mean_pool(graph, "pooled", (*this)(graph, all_patches()), length());
}

void PatchEncoder::fill(Inputs& inputs, int64_t example, const Input& input, std::span<const float> patches,
                        std::span<const int32_t> shown) const {
  const std::span<float> rows = inputs.cleared<float>(input.name, example);
  const std::span<int32_t> positions = inputs.cleared<int32_t>(input.name + ".positions", example);
  const int32_t first = class_token_ ? 1 : 0;
  for (int32_t row = first; row < input.length; ++row) {
    positions[row] = shown.empty() ? row : shown[row];
    std::copy_n(&patches[(positions[row] - first) * grid_.values()], grid_.values(), &rows[row * features()]);
  }
  if (!class_token_) return;
  inputs.cleared<float>("is_class_token", example).front() = 1;
  std::ranges::fill(inputs.cleared<float>("is_patch", example).subspan(1), 1.F);
}

CaptionTransformer::CaptionTransformer(const ParameterScope& scope, const ModelConfig& config, int64_t length)
    : pooled_name_((scope / "pooled").name()),
      length_(length),
      transformer_(scope, config, /*has_head=*/false) {}

Tensor CaptionTransformer::operator()(Builder& graph) const {
  const Shape column{length_, 1};
  const AttentionInputs attention = sequence_inputs(graph, length_, /*causal=*/false);
  const Tensor hidden = transformer_(graph, graph.batch_input("ids", DType::i32, column), attention);
  return layers::pool(graph, pooled_name_, hidden, graph.batch_input("pooling", DType::f32, column), length_);
}

void CaptionTransformer::fill(Inputs& inputs, int64_t example, std::span<const int32_t> ids) const {
  const int64_t count = std::min(std::ssize(ids), length_);
  std::copy_n(ids.begin(), count, inputs.cleared<int32_t>("ids", example).begin());
  fill_one_sequence(inputs, example, 0, count);
  for (float& weight : inputs.cleared<float>("pooling", example).first(count))
    weight = 1 / static_cast<float>(count);
}

std::vector<ParameterSpec> trunk_parameters(const ModelConfig& config) {
  if (!config.grid) return language_model_parameters(config);
  std::vector<ParameterSpec> parameters;
  const PatchEncoder encoder(ParameterScope{parameters}, config);
  return parameters;
}

}  // namespace dew
