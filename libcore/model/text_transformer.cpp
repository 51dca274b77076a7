#include "model/text_transformer.h"

namespace dew {
namespace {

std::optional<layers::Embedding> type_table(const ParameterScope& scope, const ModelConfig& config) {
  if (config.token_types == 0) return std::nullopt;
  return layers::Embedding(scope / "type_embedding", {.shape = {config.token_types, config.width},
                                                      .deviation = config.embedding_deviation()});
}

}  // namespace

TextTransformer::TextTransformer(const ParameterScope& scope, const ModelConfig& config, bool has_head)
    : token_embedding_(frozen_under_lora(scope, config) / "token_embedding",
                       {.shape = {config.vocab_size, config.width},
                        .deviation = config.embedding_deviation(),
                        .mean = config.token_embedding_mean(),
                        .per_class = true}),
      embedding_rows_(scope, token_embedding_.weight(), config.lora),
      type_embedding_(type_table(frozen_under_lora(scope, config), config)),
      transformer_(frozen_under_lora(scope, config), config) {
  const ParameterScope head = frozen_under_lora(scope, config) / "head";
  if (has_head && !config.tie_embeddings) {
    head_weight_ = head.declare({.name = "weight",
                                 .shape = {config.vocab_size, config.width},
                                 .role = Role::head,
                                 .initial_deviation = config.head_deviation(),
                                 .per_class = true});
    head_rows_.emplace(scope, *head_weight_, config.lora);
  }
  if (has_head && config.bias.head)
    head_bias_ = head.declare(
        {.name = "bias", .shape = {1, config.vocab_size}, .role = Role::vector, .per_class = true});
}

Tensor TextTransformer::operator()(Builder& graph, const Tensor& ids, const AttentionInputs& inputs) const {
  embedding_rows_.copy_into_table(graph);
  Tensor x = embedding_rows_.look_up(graph, token_embedding_, ids);
  if (type_embedding_) x = (*type_embedding_)(graph, first_row_ids(graph, "token_types", ids), x);
  return transformer_(graph, x, inputs);
}

layers::Head TextTransformer::head(Builder& graph) const {
  // Also for a tied one: the head may be a graph of its own, with its own copy of a sharded table.
  (head_rows_ ? *head_rows_ : embedding_rows_).copy_into_table(graph);
  const ParameterSpec& weight = head_weight_ ? *head_weight_ : token_embedding_.weight();
  return {.weight = graph.matrix(weight),
          .bias = graph.parameter(head_bias_),
          .classes = weight.shape.rows,
          .scale = transformer_.config().logit_scale,
          .cap = transformer_.config().logit_cap,
          .trained = (head_rows_ ? *head_rows_ : embedding_rows_).of_head(graph)};
}

std::vector<ParameterSpec> language_model_parameters(const ModelConfig& config) {
  std::vector<ParameterSpec> parameters;
  const TextTransformer network(ParameterScope{parameters}, config);
  return parameters;
}

}  // namespace dew
