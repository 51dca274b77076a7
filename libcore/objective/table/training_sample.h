#pragma once

#include <optional>
#include <span>
#include <vector>

#include "data/table/table_dataset.h"
#include "objective/table/real_scale.h"

namespace dew {

/// Runs of events, evenly spread over a training split, from which a new run's defaults are measured.
class TrainingSample {
 public:
  /// Both must outlive it. Without a split the sample is empty. Nothing is read until it is needed.
  TrainingSample(const TableSchema& schema, const TableSplit* train) : schema_(schema), train_(train) {}

  /// A bound just under the column's values in the whole split, if none is negative: 0, or above 0 if all
  /// are.
  std::optional<double> lowest(size_t column);
  /// For a column that has no negative value: the log scale on which it is nearest to a normal distribution.
  /// Nothing where that is no nearer than the linear scale.
  std::optional<LogScale> log_scale(size_t column);
  /// The share of events whose label has occurred earlier in their sequence.
  double repeat_share(size_t column);
  /// The period whose repetition forecasts `columns` best, from 1 to `context`.
  int64_t season(std::span<const size_t> columns, int64_t context, int64_t horizon);

 private:
  /// Of a column's values, in the table's units.
  struct Extremes {
    double least = INFINITY;
    double most = -INFINITY;
  };

  const std::vector<Events>& runs();
  /// A run as steps in time, with the holes of the split.
  Events on_grid(int64_t run, std::span<const Hole> holes) const;
  const Extremes& extremes(size_t column);
  /// Ascending, in the table's units.
  std::vector<double> values(size_t column);

  const TableSchema& schema_;
  const TableSplit* train_;
  std::vector<Events> runs_;         // each is part of one sequence
  std::vector<int64_t> run_starts_;  // among the split's events
  std::vector<Extremes> extremes_;   // for each column
};

}  // namespace dew
