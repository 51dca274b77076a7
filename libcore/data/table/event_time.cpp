#include "data/table/event_time.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

#include "data/table/calendar.h"

namespace dew {
namespace {

constexpr int64_t kMostInteger = std::numeric_limits<int64_t>::max();
constexpr int64_t kLeastInteger = std::numeric_limits<int64_t>::min();
constexpr double kMostReal = std::numeric_limits<double>::max();
/// The last day of 2261, beyond which no time is read.
constexpr int64_t kLatestTime = 106'650 * kNanosecondsPerDay;

int64_t nearest_integer(double value) {
  constexpr double kBeyond = 0x1p63;
  if (std::isnan(value)) return 0;
  if (std::abs(value) < kBeyond) return std::llround(value);
  return value < 0 ? kLeastInteger : kMostInteger;
}

int64_t saturating_sum(int64_t first, int64_t second) {
  int64_t sum = 0;
  if (!__builtin_add_overflow(first, second, &sum)) return sum;
  return second < 0 ? kLeastInteger : kMostInteger;
}

int64_t later_timestamp(int64_t time, double nanoseconds) {
  return std::min(saturating_sum(time, nearest_integer(nanoseconds)), std::max(time, kLatestTime));
}

/// Divides by a power of ten instead of multiplying by its inverse, so that 0.3 comes out as it is read.
double nearest_multiple(double value, double step) {
  const double scale = std::round(1 / step);
  const double rounded = step < 1 ? std::round(value * scale) / scale : std::round(value / step) * step;
  return std::isfinite(rounded) ? rounded : value;
}

}  // namespace

EventTime as_time_type(const TableSchema& schema, EventTime time) {
  if (time_type(schema) == ColumnType::real)
    return std::visit([](auto value) { return static_cast<double>(value); }, time);
  const double* real = std::get_if<double>(&time);
  return real == nullptr ? time : EventTime(nearest_integer(*real));
}

std::string spell_time(const TableSchema& schema, EventTime time) {
  time = as_time_type(schema, time);
  if (time_type(schema) == ColumnType::timestamp) return format_timestamp(std::get<int64_t>(time));
  return std::visit([](auto value) { return fmt::format("{}", value); }, time);
}

double rounded_gap(const TableSchema& schema, double gap) {
  gap = gap > 0 ? std::min(gap, kMostReal) : 0;  // NaN too becomes 0
  if (time_type(schema) == ColumnType::integer) return std::round(gap);
  return schema.resolution ? nearest_multiple(gap, *schema.resolution) : gap;
}

EventTime after_gap(const TableSchema& schema, EventTime time, double gap) {
  time = as_time_type(schema, time);
  gap = gap > 0 ? gap : 0;
  if (const int64_t* whole = std::get_if<int64_t>(&time)) {
    if (time_type(schema) == ColumnType::integer) return saturating_sum(*whole, nearest_integer(gap));
    // A double holds a long gap to the microsecond or so, and the digits beyond are noise.
    const double seconds = std::floor(std::min(gap, kMostReal));
    const double fraction = std::min(gap, kMostReal) - seconds;
    const double step = std::max(std::min(schema.resolution.value_or(0), 1.0) * 1e9, 1.0);
    const double nanoseconds = nearest_multiple(fraction * 1e9, seconds > 1e6 ? std::round(step) : 1);
    return later_timestamp(later_timestamp(*whole, seconds * 1e9), nanoseconds);
  }
  const double sum = std::min(std::get<double>(time) + gap, kMostReal);
  // Only the error of the sum is rounded away: 0.1 + 0.2 is 0.3.
  const double rounded = schema.resolution ? nearest_multiple(sum, *schema.resolution) : sum;
  return std::abs(rounded - sum) <= 1e-15 * (std::abs(sum) + gap) ? rounded : sum;
}

int64_t after_calendar_interval(const Interval& interval, int64_t time) {
  namespace chrono = std::chrono;
  const chrono::sys_days day{chrono::days(day_of(time))};
  chrono::sys_days next = day;
  if (interval.unit == Interval::Unit::business_days) {
    next += chrono::days(1);
    while (chrono::weekday(next).iso_encoding() > 5) next += chrono::days(1);
  } else {
    const chrono::year_month_day date(day);
    const auto month = date.year() / date.month() + chrono::months(static_cast<int>(interval.length));
    const bool is_last = interval.unit == Interval::Unit::month_ends || !(month / date.day()).ok();
    next = is_last ? chrono::sys_days(month / chrono::last) : chrono::sys_days(month / date.day());
  }
  return later_timestamp(time, static_cast<double>((next - day).count()) * kNanosecondsPerDay);
}

EventTime after_interval(const TableSchema& schema, EventTime time) {
  const Interval& interval = schema.interval.value();
  if (interval.unit == Interval::Unit::gap) return after_gap(schema, time, interval.length);
  return after_calendar_interval(interval, std::get<int64_t>(as_time_type(schema, time)));
}

int64_t epoch_nanoseconds(EventTime time, int64_t tick_nanoseconds) {
  const double* real = std::get_if<double>(&time);
  const int64_t ticks = real == nullptr ? std::get<int64_t>(time) : nearest_integer(std::floor(*real));
  return std::clamp(ticks, kLeastInteger / tick_nanoseconds, kMostInteger / tick_nanoseconds) *
         tick_nanoseconds;
}

float calendar_cell(const Column& column, EventTime time) {
  const Column::Calendar& calendar = column.calendar.value();
  return static_cast<float>(
      kFirstLabelId + calendar_index(calendar.part, epoch_nanoseconds(time, calendar.tick_nanoseconds)));
}

}  // namespace dew
