#pragma once

#include <map>

#include "objective/table/forecast_feed.h"
#include "objective/table/forecast_origins.h"
#include "objective/table/table_objective.h"

namespace dew {

/// Predicts all steps of a horizon at once. An example is one target column from one origin. It reads a
/// split's sequences, whatever its stored windows are.
class ForecastObjective final : public TableObjective {
 public:
  ForecastObjective(const ModelConfig& model, TableSchema schema, ForecastTask task);

  int64_t examples(const Split& split) const override;
  int64_t scored_examples(const Split& split) const override;
  int64_t tokens_per_example() const override { return feed_.shape().context; }
  std::vector<LossTerm> build(Builder& graph) const override;
  Tally fill(Inputs& inputs, std::span<const Example> examples) const override;

  std::unique_ptr<Scorer> make_scorer(Weights& weights, int64_t batch) const override;
  Metrics metrics(const Evaluation& evaluation) const override;
  bool can_rank_by(std::string_view metric) const override;
  std::string main_metric() const override { return "mse"; }

  std::vector<size_t> used_columns() const override { return task_.inputs; }
  std::vector<size_t> target_columns() const override { return task_.targets; }
  void set_scoring(const TableScoring& scoring) override;
  std::unique_ptr<SequenceScorer> make_sequence_scorer(Weights& weights) const override;

  /// Fills one slot, to forecast the column from the window's context. Adds to `tally`.
  ViewScale fill_example(Inputs& inputs, int64_t slot, const ForecastOrigins::Window& window, size_t column,
                         Tally& tally) const;

 private:
  class ForecastScorer;

  ForecastOrigins::Rules origin_rules(bool is_scored) const;
  const ForecastOrigins& origins(const Split& split, bool is_scored) const;

  TableSchema schema_;
  ForecastTask task_;
  ForecastFeed feed_;
  TableScoring scoring_;
  mutable std::map<std::pair<const Split*, bool>, ForecastOrigins> origins_;  // made on first use
};

}  // namespace dew
