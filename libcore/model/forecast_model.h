#pragma once

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "model/event_embedding.h"

namespace dew {

/// A forecaster reads one column's history at a time, cut into patches as in PatchTST (Nie et al., 2023).
struct ForecastShape {
  int64_t context = 0;
  int64_t patch = 0;
  int64_t horizon = 0;
  int64_t components = 0;
  int64_t columns = 0;                 // of the table
  std::vector<EventField> covariates;  // the inputs that are not forecast

  int64_t patches() const { return divide_up(context, patch); }
  /// For each of a patch's events, those of the column itself, and then the same for each real covariate.
  int64_t real_features() const;
  /// Multiplies the history at `index`. The first steps rest on the newest few values, whose weights have far
  /// to go, and this speeds their learning.
  int64_t history_gain(int64_t index) const { return 1 + (16 >> std::min<int64_t>(context - 1 - index, 5)); }
  // These three are padded for GPU matmuls.
  int64_t history_width() const { return round_up(context, 8); }
  int64_t steps() const { return round_up(horizon, 8); }
  int64_t mixture_width() const { return round_up(3 * components, 8); }
};

/// A transformer over patches gives a mixture for each step ahead. A linear map of the whole history is added
/// to its locations, since that alone is a strong forecaster (Zeng et al., 2023).
class ForecastTransformer {
 public:
  /// For one example.
  struct Operands {
    std::vector<Tensor>
        ids;          // i32 [patches, 1]: each categorical covariate at a patch's end, then the column
    Tensor features;  // f32 [patches, real_features()]
    Tensor history;   // f32 [1, history_width()], oldest first and times the gains, with the last known
                      // value, or 0, where one is missing
    AttentionInputs attention;
  };

  ForecastTransformer(const ParameterScope& scope, const ModelConfig& config, const ForecastShape& shape);

  /// The parameters of op::LogisticMixture, [examples * steps(), mixture_width()].
  Tensor operator()(Builder& graph, const Operands& operands) const;

 private:
  ForecastShape shape_;
  Transformer transformer_;
  EventEmbedding embedding_;
  layers::Linear mixtures_;
  layers::Linear linear_;
};

}  // namespace dew
