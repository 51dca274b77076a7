#pragma once

#include <map>
#include <optional>

#include "objective/table/event_questions.h"
#include "objective/table/negative_sampler.h"
#include "objective/table/packed_views.h"
#include "objective/table/scored_views.h"
#include "objective/table/table_objective.h"

namespace dew {

/// The objectives that predict one event from others. Each target is a loss term. One that follows another in
/// a joint model is two, of half its weight: from the history alone, and given the event's earlier targets.
class EventObjective final : public TableObjective {
 public:
  EventObjective(const ModelConfig& model, TableSchema schema, EventTask task);

  void prepare(const Split& split) override;
  int64_t examples(const Split& split) const override;
  int64_t scored_examples(const Split& split) const override { return scored_views(split).examples(); }
  int64_t tokens_per_example() const override { return model_.context; }
  std::vector<LossTerm> build(Builder& graph) const override;
  Tally fill(Inputs& inputs, std::span<const Example> examples) const override;

  std::unique_ptr<Scorer> make_scorer(Weights& weights, int64_t batch) const override;
  Metrics metrics(const Evaluation& evaluation) const override;
  bool can_rank_by(std::string_view metric) const override;
  std::string main_metric() const override;

  std::vector<size_t> used_columns() const override;
  std::vector<size_t> target_columns() const override { return task_.target_columns(); }
  void set_scoring(const TableScoring& scoring) override;
  std::unique_ptr<SequenceScorer> make_sequence_scorer(Weights& weights) const override;

  /// A view of a stored window, as training asks it. Only `masked` reads `mask_plan`.
  AskedView ask(const EventView& view, const MaskPlan& mask_plan = {}) const;
  /// Fills one slot with views that fit in it together.
  Tally fill_example(Inputs& inputs, int64_t slot, std::span<const AskedView> views) const;
  /// Fills the inputs that the examples of a step share.
  void fill_negatives(Inputs& inputs, Random random) const;

 private:
  class SplitScorer;
  class RawScorer;

  ViewLayout layout_of(const TableSplit& split) const;
  const PackedViews& packed_views(const Split& split) const;
  const ScoredViews& scored_views(const Split& split) const;
  layers::Scores build_loss(Builder& graph, size_t target, const std::string& name, const Tensor& state,
                            const layers::Targets& targets, const layers::Negatives& negatives) const;

  ModelConfig model_;
  TableSchema schema_;
  EventTask task_;
  EventFeed feed_;
  std::map<size_t, NegativeSampler> samplers_;  // by target
  std::optional<int64_t> scoring_stride_;
  // Made on first use, as most splits are only trained on or only scored.
  mutable std::map<const Split*, PackedViews> packed_views_;
  mutable std::map<const Split*, ScoredViews> scored_views_;
};

}  // namespace dew
