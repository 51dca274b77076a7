#include "data/table/time_grid.h"

#include <algorithm>
#include <cmath>

namespace dew {
namespace {

/// `next` is not the earlier. Integers are subtracted as such, for precision.
double time_between(EventTime last, EventTime next) {
  if (const double* real = std::get_if<double>(&last)) return std::get<double>(next) - *real;
  return static_cast<double>(static_cast<uint64_t>(std::get<int64_t>(next)) -
                             static_cast<uint64_t>(std::get<int64_t>(last)));
}

EventTime after_steps(const TableSchema& schema, EventTime time, int64_t steps) {
  const Interval& interval = schema.interval.value();
  if (interval.unit == Interval::Unit::gap)
    return after_gap(schema, time, interval.length * static_cast<double>(steps));
  while (steps-- > 0) time = after_interval(schema, time);
  return time;
}

}  // namespace

int64_t absent_steps(const TableSchema& schema, EventTime last, EventTime next) {
  const Interval& interval = schema.interval.value();
  if (interval.unit == Interval::Unit::gap) {
    const double length = interval.length * (time_type(schema) == ColumnType::timestamp ? 1e9 : 1);
    const double between = time_between(last, next);
    if (between <= 1.5 * length) return 0;
    return static_cast<int64_t>(std::min<double>(std::ceil(between / length - 1.5), Hole::kMaxSteps));
  }
  int64_t steps = 0;
  for (EventTime time = after_interval(schema, last); time < next; ++steps) {
    const EventTime later = after_interval(schema, time);
    if (later == time || time_between(time, next) <= time_between(time, later) / 2) break;
    time = later;
  }
  return steps;
}

TimeGrid::TimeGrid(const TableSchema& schema, std::span<const Hole> holes) : schema_(&schema) {
  if (!has_interval(schema)) return;
  for (int64_t absent = 0; const Hole& hole : holes)
    holes_.push_back({hole, hole.event + (absent += hole.steps)});
}

int64_t TimeGrid::step_of(int64_t event) const {
  const auto next = std::ranges::upper_bound(holes_, event, {}, &PlacedHole::event);
  return next == holes_.begin() ? event : next[-1].end + event - next[-1].event;
}

int64_t TimeGrid::events_before(int64_t step) const {
  const auto next = std::ranges::upper_bound(holes_, step, {}, &PlacedHole::end);
  const int64_t events = next == holes_.begin() ? step : next[-1].event + step - next[-1].end;
  return next == holes_.end() ? events : std::min(events, next->event);
}

void TimeGrid::read(int64_t begin, int64_t end, const Events& source, int64_t first, Events& events,
                    int64_t at) const {
  for (int64_t step = begin, count = 0; step < end; step += count, at += count) {
    const auto next = std::ranges::upper_bound(holes_, step, {}, &PlacedHole::end);
    const int64_t hole_start = next == holes_.end() ? end : next->end - next->steps;
    if (step < hole_start) {
      const int64_t offset = events_before(step) - first;
      count = std::min(hole_start, end) - step;
      for (size_t column = 0; column < schema_->columns.size(); ++column)
        std::ranges::copy(source.column(column).subspan(offset, count), &events.column(column)[at]);
    } else {
      count = std::min(next->end, end) - step;
      fill(*next, step - hole_start, count, events, at);
    }
  }
}

void TimeGrid::fill(const Hole& hole, int64_t skipped, int64_t count, Events& events, int64_t at) const {
  for (size_t place = 0; const Column& column : schema_->columns) {
    const std::span<float> cells = events.column(place++).subspan(at, count);
    std::ranges::fill(cells, column.missing());
    if (!column.is_calendar()) continue;
    for (EventTime time = after_steps(*schema_, hole.last, skipped); float& cell : cells)
      cell = calendar_cell(column, time = after_interval(*schema_, time));
  }
}

}  // namespace dew
