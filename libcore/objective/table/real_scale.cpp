#include "objective/table/real_scale.h"

#include <algorithm>

namespace dew {
namespace {

float on_log_scale(const LogScale& log, double value) {
  return static_cast<float>((std::asinh(value / log.knee) - log.mean) / log.deviation);
}

}  // namespace

float RealScale::scaled(const Column& column, float cell) const {
  return log ? on_log_scale(*log, value_of(column, cell)) : cell;
}

float RealScale::scaled_lowest(const Column& column) const {
  if (!lowest) return -INFINITY;
  return log ? on_log_scale(*log, *lowest) : column.normalize(*lowest);
}

double RealScale::value(const Column& column, double scaled) const {
  if (scaled <= scaled_lowest(column)) return lowest.value_or(0);
  // So that the tail of a draw still gives a cell that a model can read.
  constexpr double kMaxDeviations = 1e12;
  const double value =
      log ? log->knee * std::sinh(scaled * log->deviation + log->mean) : scaled * column.unit() + column.mean;
  const double reach = kMaxDeviations * column.unit();
  const double highest = std::min(column.mean + reach, log ? log->highest : INFINITY);
  return std::max(std::min(value, highest), lowest.value_or(column.mean - reach));
}

}  // namespace dew
