#include "objective/table/real_scale.h"

#include <algorithm>

namespace dew {
namespace {

float on_log_scale(const LogScale& log, double value) {
  return static_cast<float>((std::asinh(value / log.knee) - log.mean) / log.deviation);
}

}  // namespace

float RealScale::scaled(const Column& column, float cell) const {
  // A cell is rounded, and a 0 that came back a little above 0 would not be censored.
  return log ? on_log_scale(*log, cell == column.normalize(0) ? 0 : column.restore(cell)) : cell;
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
  return std::clamp(value, lowest.value_or(column.mean - reach), column.mean + reach);
}

}  // namespace dew
