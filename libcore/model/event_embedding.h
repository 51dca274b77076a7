#pragma once

#include <map>
#include <span>

#include "model/transformer.h"

namespace dew {

/// A column as a model sees it.
struct EventField {
  size_t column = 0;      // its place in the table, which names its parameters
  int64_t classes = 0;    // 0 for a real number
  bool is_large = false;  // it has so many classes that a step touches only some of them
  bool is_tied = false;   // its embedding is its head too

  ParameterScope scope_in(const ParameterScope& model) const {
    return model / "columns" / std::to_string(column);
  }
  std::string ids_input() const { return "ids." + std::to_string(column); }
  Role table_role() const { return is_large ? Role::sparse_embedding : Role::embedding; }
};

/// Two for each real: its value, and a 1 where it is missing or masked. Zero-padded for GPU matmuls.
int64_t real_feature_count(int64_t reals);

/// The sum of an embedding for each categorical field and a linear map of real features.
class EventEmbedding {
 public:
  EventEmbedding(const ParameterScope& scope, const ModelConfig& config, std::span<const EventField> fields,
                 int64_t real_features);

  /// `ids` has an i32 [rows, 1] for each categorical field, and `reals` is f32 [rows, real_features] where
  /// there are any.
  Tensor operator()(Builder& graph, std::span<const Tensor> ids, const Tensor& reals) const;
  const layers::Embedding& table(size_t column) const { return tables_.at(column); }

 private:
  std::map<size_t, layers::Embedding> tables_;  // by column
  std::optional<layers::Linear> reals_;
};

}  // namespace dew
