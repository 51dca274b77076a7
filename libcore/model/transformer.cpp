#include "model/transformer.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "model/rope_angles.h"

namespace dew {
namespace {

std::optional<PositionTable> position_table(const ParameterScope& scope, const ModelConfig& config) {
  if (!config.has_position_table()) return std::nullopt;
  return PositionTable(scope, config);
}

std::vector<Block> stack_of_blocks(const ParameterScope& scope, const ModelConfig& config) {
  std::vector<Block> blocks;
  blocks.reserve(config.layers);
  for (int64_t index = 0; index < config.layers; ++index)
    blocks.emplace_back(scope / std::to_string(index), config, config.layer(index));
  return blocks;
}

RopeTable rope_table(Builder& graph, ModelConfig config, const LayerConfig& layer,
                     const AttentionInputs& inputs) {
  if (layer.rope_theta) {
    config.rope_theta = *layer.rope_theta;
    config.rope_scaling = {};
  }
  const int64_t positions = config.grid ? config.context : inputs.length;
  // Where sequences of both kinds may share a pass, the short ones' angles come first.
  const int64_t short_length =
      inputs.bounds && config.is_long(positions) ? config.rope_scaling.original_context : 0;
  std::vector<float> angles = rope_angles(config, short_length);
  std::ranges::copy(rope_angles(config, positions), std::back_inserter(angles));
  return {graph.constant("rope_angles", {short_length + positions, config.rotated_dim()}, angles),
          short_length};
}

}  // namespace

Transformer::Transformer(const ParameterScope& scope, const ModelConfig& config)
    : config_(config),
      positions_(position_table(scope / "position_embedding", config)),
      blocks_(stack_of_blocks(scope / "blocks", config)),
      outer_norm_(scope / (config.norm_placement == NormPlacement::post ? "embedding_norm" : "final_norm"),
                  config) {}

Tensor Transformer::operator()(Builder& graph, const Tensor& embedded, const AttentionInputs& inputs,
                               const Tensor& condition) const {
  std::map<bool, RopeTable> tables;  // by whether the layer has its own theta
  const auto rope_for = [&](const LayerConfig& layer) -> RopeTable {
    if (config_.position != Position::rope || !layer.has_rope) return {};
    RopeTable& table = tables[layer.rope_theta.has_value()];
    if (!table.angles) table = rope_table(graph, config_, layer, inputs);
    return table;
  };

  Tensor x = layers::scale(graph, embedded, config_.embedding_scale);
  if (positions_) x = positions_->add_to(graph, x, inputs.positions);
  const bool is_post_norm = config_.norm_placement == NormPlacement::post;
  layers::Stream stream{.sum = x};
  if (is_post_norm) x = outer_norm_(graph, stream, condition);
  stream = {.sum = layers::dropout(graph, x, config_.dropout, inputs.places)};
  for (int64_t index = 0; index < config_.layers; ++index) {
    const Block::Inputs block_inputs{inputs, rope_for(config_.layer(index)), condition};
    graph.recomputable([&] { blocks_[index](graph, stream, block_inputs); });
  }
  return is_post_norm ? stream.sum : outer_norm_(graph, stream, condition);
}

AttentionInputs sequence_inputs(Builder& graph, int64_t length, bool causal) {
  return {.positions = graph.batch_input("positions", DType::i32, {length, 1}),
          .length = length,
          .causal = causal,
          .bounds = graph.batch_input("bounds", DType::i32, {length, 2})};
}

void fill_one_sequence(Inputs& inputs, int64_t example, int64_t first, int64_t end) {
  const std::span<int32_t> positions = inputs.cleared<int32_t>("positions", example);
  const std::span<int32_t> bounds = inputs.cleared<int32_t>("bounds", example);
  for (size_t row = 0; row < positions.size(); ++row) {
    positions[row] = static_cast<int32_t>(row);
    bounds[2 * row] = static_cast<int32_t>(first);
    bounds[2 * row + 1] = static_cast<int32_t>(end);
  }
}

Tensor first_row_ids(Builder& graph, const std::string& name, const Tensor& like) {
  return graph.batch_input(name, DType::i32, {graph.info(like).example_rows, 1});
}

layers::Linear output_layer(const ParameterScope& scope, const ModelConfig& config, int64_t outputs) {
  return {scope,
          {.inputs = config.width,
           .outputs = outputs,
           .deviation = config.head_deviation(),
           .bias = true,
           .role = Role::head,
           .per_class = true}};
}

}  // namespace dew
