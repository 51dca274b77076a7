#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "data/table/schema.h"
#include "io/table/values.h"

// The times of events, and of the events that a roll-out adds. Each saturates where it would overflow.
namespace dew {

/// The time that a gap measures: the first order value, with the second where they are a date and its time of
/// day. It is an integer, nanoseconds since 1970 in UTC, or a real.
using EventTime = std::variant<int64_t, double>;

/// Integer, real or timestamp.
inline ColumnType time_type(const TableSchema& schema) {
  return schema.order_type;
}

/// In its shortest form, or ISO 8601.
std::string spell_time(const TableSchema& schema, EventTime time);

/// As time_type() holds it. A real is rounded if that is an integer.
EventTime as_time_type(const TableSchema& schema, EventTime time);

/// Whether the events of the training split were evenly spaced.
inline bool has_interval(const TableSchema& schema) {
  return schema.interval.has_value();
}

/// The time of the next event. Requires has_interval().
EventTime after_interval(const TableSchema& schema, EventTime time);

/// `gap`, but not below 0, and at the resolution of the training split's times where that is known.
double rounded_gap(const TableSchema& schema, double gap);

/// `gap` is in the gap column's units, which are seconds for timestamps.
EventTime after_gap(const TableSchema& schema, EventTime time, double gap);

/// The time on the calendar of a time that counts ticks since 1970.
int64_t epoch_nanoseconds(EventTime time, int64_t tick_nanoseconds);

/// The cell of Events for a calendar column.
float calendar_cell(const Column& column, EventTime time);

/// The same time of day, `interval` later. It is in months or business days.
int64_t after_calendar_interval(const Interval& interval, int64_t time);

}  // namespace dew
