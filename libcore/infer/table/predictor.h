#pragma once

#include <vector>

#include "infer/table/event_chooser.h"
#include "objective/table/event_choice.h"

namespace dew {

/// Predicts events one at a time. No prediction or draw depends on the other sequences.
class Predictor final : public SequencePredictor {
 public:
  /// Refuses options that the model cannot serve. The model must outlive it.
  Predictor(TableModel& model, const PredictionOptions& options, PredictionVisitor visit);

  const PredictionLayout& layout() const override { return layout_; }
  void add(const EventSequence& sequence) override;
  void flush() override;

 private:
  /// A view, whose last rows are to be predicted, and the path that goes on from it.
  struct Query {
    RecentEvents recent;
    std::vector<Prediction> predictions;  // one for each row of the first step, then one for each later step
    std::vector<EventTime> times;         // of the event before each of the next step's predictions
    std::vector<EventChooser::Row> rows;  // of the next step; none once the path has ended
  };

  void ask(const EventSequence& sequence, int64_t seen, int64_t rows);
  std::vector<std::vector<int32_t>> seen_until(const EventSequence& sequence, int64_t end);
  void take_step(std::span<Query* const> queries);
  void finish_event(Prediction& prediction, EventTime last_time) const;
  void roll_forward(Query& query) const;

  TableModel& model_;
  PredictionLayout layout_;
  bool summarizes_;  // many paths, where quantiles cannot be computed exactly
  PredictionOptions options_;
  PredictionVisitor visit_;
  ViewPasses passes_;
  EventChooser chooser_;
  size_t batch_;
  std::vector<Query> queries_;
  std::vector<Prediction> paths_;  // of the sequence that is to be summarised
  // Of the current sequence's first `seen_events_` events, for each target.
  std::vector<SeenLabels> seen_;
  int64_t seen_events_ = 0;
};

}  // namespace dew
