#pragma once

#include <span>

#include "objective/table/event_feed.h"
#include "objective/table/forecast_task.h"
#include "objective/table/mixture.h"

namespace dew {

/// The mean and deviation of one column's cells in a view. A forecaster reads and predicts relative to them,
/// so that it carries over to other levels (Kim et al., 2022).
struct ViewScale {
  static constexpr double kMinDeviation = 1e-6;  // about what a cell's rounding leaves of a constant

  double mean = 0;
  double deviation = 1;

  float relative(float cell) const { return static_cast<float>((cell - mean) / deviation); }
  double cell(double relative) const { return relative * deviation + mean; }
};

/// How the history of a series reaches a forecaster, in training and in prediction alike.
class ForecastFeed {
 public:
  /// `schema` and `task` must outlive it.
  ForecastFeed(const ParameterScope& scope, const ModelConfig& model, const TableSchema& schema,
               const ForecastTask& task);

  const TableSchema& schema() const { return schema_; }
  const ForecastTask& task() const { return task_; }
  const ForecastShape& shape() const { return shape_; }

  /// Declares the inputs and builds the model. See ForecastTransformer for the result.
  Tensor build(Builder& graph) const;
  /// Fills one slot, to forecast `column`.
  ViewScale fill(Inputs& inputs, int64_t slot, const EventView& view, size_t column) const;

  /// The distribution of one step, relative to `scale`, from the outputs of an example.
  LogisticMixture mixture(std::span<const float> outputs, int64_t step, size_t column,
                          const ViewScale& scale) const;

 private:
  const TableSchema& schema_;
  const ForecastTask& task_;
  ForecastShape shape_;
  ForecastTransformer network_;
};

}  // namespace dew
