#pragma once

#include <cmath>
#include <optional>

#include "data/table/schema.h"

namespace dew {

/// (asinh(x / knee) - mean) / deviation. That is a logarithm above the knee, and also takes 0 and below.
struct LogScale {
  double knee = 1;
  double mean = 0;
  double deviation = 1;
  double highest = INFINITY;  // in the table's units; the far tail of a draw would otherwise be absurd
};

/// In the table's units. A cell is rounded, and a 0 that came back a little above 0 would not be censored.
inline double value_of(const Column& column, float cell) {
  return cell == column.normalize(0) ? 0 : column.restore(cell);
}

/// How a real column's values become the numbers that a model reads and predicts. Without a log scale, those
/// are the cells of Events. Each function that takes the column takes this one's.
struct RealScale {
  std::optional<LogScale> log;
  std::optional<double> lowest;  // in the table's units: nothing below it is predicted

  float scaled(const Column& column, float cell) const;
  /// `lowest` on this scale, or minus infinity.
  float scaled_lowest(const Column& column) const;
  /// In the table's units.
  double value(const Column& column, double scaled) const;
};

}  // namespace dew
