#pragma once

#include <memory>
#include <vector>

#include "infer/table/prediction.h"
#include "infer/table/table_model.h"

namespace dew {

/// Predicts with a forecaster. One pass gives a whole horizon, and further passes read it as history. A drawn
/// path takes a pass for each step, so that each step follows from those before it.
class Forecaster final : public SequencePredictor {
 public:
  /// Refuses options that the model cannot serve. The model must outlive it.
  Forecaster(ForecastModel& model, const PredictionOptions& options, PredictionVisitor visit);

  const PredictionLayout& layout() const override { return layout_; }
  void add(const EventSequence& sequence) override;
  void flush() override;

 private:
  struct Query {
    RecentEvents recent;
    std::vector<Prediction> steps;
  };

  void ask(const EventSequence& sequence, const TimeGrid& grid, int64_t seen);
  /// Sets one target of every query's steps in `range`.
  void forecast(size_t target, Range range);

  ForecastModel& model_;
  PredictionOptions options_;
  int64_t steps_;
  PredictionLayout layout_;
  PredictionVisitor visit_;
  std::unique_ptr<Stage> stage_;
  std::vector<Query> queries_;
};

}  // namespace dew
