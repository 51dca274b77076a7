#include "model/event_embedding.h"

#include <cmath>

#include "base/arithmetic.h"

namespace dew {

int64_t real_feature_count(int64_t reals) {
  return round_up(2 * reals, 8);
}

EventEmbedding::EventEmbedding(const ParameterScope& scope, const ModelConfig& config,
                               std::span<const EventField> fields, int64_t real_features) {
  // The sum over the columns then has the variance of one token's embedding.
  const float deviation = config.embedding_deviation() / std::sqrt(static_cast<float>(fields.size()));
  for (const EventField& field : fields) {
    if (field.classes == 0) continue;
    tables_.try_emplace(field.column, field.scope_in(scope) / "embedding",
                        layers::Embedding::Options{.shape = {field.classes, config.width},
                                                   .deviation = deviation,
                                                   .per_class = field.is_tied,
                                                   .role = field.table_role()});
  }
  if (real_features == 0) return;
  // Without a bias, the first norm would hide the size of a lone real input.
  reals_ = layers::Linear(scope / "reals", {.inputs = real_features,
                                            .outputs = config.width,
                                            .deviation = deviation,
                                            .bias = true,
                                            .bias_deviation = deviation,
                                            .role = Role::embedding});
}

Tensor EventEmbedding::operator()(Builder& graph, std::span<const Tensor> ids, const Tensor& reals) const {
  Tensor x = reals_ ? (*reals_)(graph, layers::cast(graph, reals, graph.options().compute)) : Tensor{};
  for (size_t index = 0; const auto& [column, table] : tables_) x = table(graph, ids[index++], x);
  return x;
}

}  // namespace dew
