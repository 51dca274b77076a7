#include "data/table/time_fitter.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <string>
#include <variant>

#include "base/error.h"
#include "io/table/numbers.h"

namespace dew {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kHour = 3600 * kSecond;
constexpr std::array<uint64_t, 7> kTimeUnits = {
    kNanosecondsPerDay, kHour, 60 * kSecond, kSecond, 1'000'000, 1000, 1};
constexpr size_t kMostDecimals = 9;
/// The share of gaps that must be alike, or else whole multiples of the interval, as absent rows make them.
constexpr double kRegularShare = 0.9;
/// In that case, the share of them that must be the interval itself, and how many it takes to tell.
constexpr double kUnbrokenShare = 0.6;
constexpr int64_t kFewestBrokenGaps = 30;

/// Two cycles of each of kCalendarParts, at their shortest.
constexpr std::array<int64_t, kCalendarParts.size()> kTwoCycles = {
    2 * kHour, 2 * kNanosecondsPerDay, 14 * kNanosecondsPerDay, 59 * kNanosecondsPerDay,
    730 * kNanosecondsPerDay};

/// Exact, even where a signed difference would overflow.
uint64_t distance_between(int64_t before, int64_t after) {
  return static_cast<uint64_t>(after) - static_cast<uint64_t>(before);
}

bool is_monthly(const std::optional<Interval>& interval) {
  return interval &&
         (interval->unit == Interval::Unit::months || interval->unit == Interval::Unit::month_ends);
}

}  // namespace

void SpacingFitter::Vote::add(double value, double tolerance) {
  if (lead == 0) leader = value;
  const bool agrees = std::abs(value - leader) <= tolerance * leader;
  lead += agrees ? 1 : -1;
  if (agrees ||
      (value > leader && std::abs(value - std::round(value / leader) * leader) <= tolerance * value))
    ++multiples;
}

void SpacingFitter::add(std::span<const Word> rows, bool continues) {
  const ColumnType type = table_.plan().schema.order_type;
  gaps_ += static_cast<int64_t>(rows.size() / table_.width()) - (continues ? 0 : 1);
  const size_t width = table_.width();
  if (type == ColumnType::integer) {
    Vote vote = lengths_;  // in registers
    if (continues) vote.add(static_cast<double>(rows.front() - word_of_integer(std::get<int64_t>(last_))));
    for (size_t start = width; start < rows.size(); start += width)
      vote.add(static_cast<double>(rows[start] - rows[start - width]));
    lengths_ = vote;
    last_ = table_.time(rows.last(width).data());
    return;
  }
  for (size_t start = 0; start < rows.size(); start += width, continues = true) {
    const EventTime time = table_.time(&rows[start]);
    if (type == ColumnType::real) {
      add_real(std::get<double>(time), continues);
    } else if (continues) {
      add_timestamp_gap(std::get<int64_t>(last_), std::get<int64_t>(time));
    }
    last_ = time;
  }
}

void SpacingFitter::add_real(double time, bool continues) {
  for (; decimals_ <= kMostDecimals; ++decimals_) {
    const double scaled = time * table::kExactPowersOfTen[decimals_];
    if (std::abs(scaled - std::round(scaled)) <= 1e-15 * std::abs(scaled)) break;
  }
  if (continues) lengths_.add(time - std::get<double>(last_), /*tolerance=*/1e-4);
}

void SpacingFitter::add_timestamp_gap(int64_t before, int64_t after) {
  namespace chrono = std::chrono;
  const uint64_t gap = distance_between(before, after);
  lengths_.add(static_cast<double>(gap) / kSecond);
  while (gap % kTimeUnits[time_unit_] != 0) ++time_unit_;
  if (gap == 0 || gap % kNanosecondsPerDay != 0) return months_.add(0);
  if (after == after_calendar_interval({.unit = Interval::Unit::business_days}, before)) ++business_days_;
  if (calendar_index(CalendarPart::weekday, after) < 5) ++to_business_days_;
  const auto date_of = [](int64_t time) {
    return chrono::year_month_day(chrono::sys_days(chrono::days(day_of(time))));
  };
  const auto is_month_end = [](chrono::year_month_day date) {
    return date.day() == (date.year() / date.month() / chrono::last).day();
  };
  const chrono::year_month_day first = date_of(before);
  const chrono::year_month_day second = date_of(after);
  const bool joins_ends = is_month_end(first) && is_month_end(second);
  if (joins_ends) ++month_ends_;
  const chrono::months months = second.year() / second.month() - first.year() / first.month();
  months_.add(joins_ends || first.day() == second.day() ? static_cast<double>(months.count()) : 0);
}

std::optional<Interval> SpacingFitter::interval() const {
  using enum Interval::Unit;
  const auto is_regular = [&](int64_t count) {
    return gaps_ > 1 && static_cast<double>(count) >= kRegularShare * static_cast<double>(gaps_);
  };
  const auto has_holes = [&](int64_t unbroken, int64_t on_grid) {
    return gaps_ >= kFewestBrokenGaps && is_regular(on_grid) &&
           static_cast<double>(unbroken) >= kUnbrokenShare * static_cast<double>(gaps_);
  };
  const auto is_won = [&](const Vote& vote, bool allows_holes) {
    const int64_t votes = (gaps_ + vote.lead) / 2;
    return vote.leader > 0 && std::isfinite(vote.leader) &&
           (is_regular(votes) || (allows_holes && has_holes(votes, vote.multiples)));
  };
  if (is_won(months_, /*allows_holes=*/true))
    return Interval{is_regular(month_ends_) ? month_ends : months, months_.leader};
  if (is_won(lengths_, /*allows_holes=*/false)) return Interval{gap, lengths_.leader};
  // A weekend is no hole.
  if (is_regular(business_days_) || has_holes(business_days_, to_business_days_))
    return Interval{business_days, 1};
  if (is_won(lengths_, /*allows_holes=*/true)) return Interval{gap, lengths_.leader};
  return std::nullopt;
}

void SpacingFitter::finish(TableSchema& schema) const {
  if (schema.order_type == ColumnType::timestamp && gaps_ > 0)
    schema.resolution = static_cast<double>(kTimeUnits[time_unit_]) / kSecond;
  if (schema.order_type == ColumnType::real && decimals_ <= kMostDecimals)
    schema.resolution = 1 / table::kExactPowersOfTen[decimals_];
  schema.interval = interval();
  if (schema.interval && schema.order_type == ColumnType::real) {
    schema.interval->length = rounded_gap(schema, schema.interval->length);
    if (schema.interval->length == 0) schema.interval.reset();
  }
}

/// The years 1973 to 2255 have no number in common between seconds, milliseconds and so on.
int64_t CalendarFitter::tick_of(const Word* row) const {
  if (table_.plan().schema.order_type == ColumnType::timestamp) return 1;
  const double ticks = std::visit([](auto time) { return static_cast<double>(time); }, table_.time(row));
  for (int64_t tick = kSecond; tick > 0; tick /= 1000) {
    const double nanoseconds = ticks * static_cast<double>(tick);
    if (nanoseconds >= 1e17 && nanoseconds < 9e18 && (tick_nanoseconds_ == 0 || tick == tick_nanoseconds_))
      return tick;
  }
  throw DataError(
      "{}: --calendar needs dates in the column '{}', or Unix times from 1973 on in one unit, and it holds "
      "{}; "
      "name such a column first in --order",
      table_.name(), table_.plan().schema.order_column, table_.order_text(row, 0));
}

void CalendarFitter::add(std::span<const Word> rows) {
  for (size_t start = 0; start < rows.size(); start += table_.width()) {
    tick_nanoseconds_ = tick_of(&rows[start]);
    const int64_t time = epoch_nanoseconds(table_.time(&rows[start]), tick_nanoseconds_);
    earliest_ = std::min(earliest_, time);
    latest_ = std::max(latest_, time);
    for (size_t part = 0; part < seen_.size(); ++part) {
      if (std::popcount(seen_[part]) < 2)
        seen_[part] |= uint64_t{1} << calendar_index(kCalendarParts[part], time);
    }
  }
}

/// In nanoseconds. The last event of a regular series stands for a whole interval.
double CalendarFitter::span(const std::optional<Interval>& interval) const {
  const auto between = static_cast<double>(distance_between(earliest_, latest_));
  if (!interval) return between;
  if (is_monthly(interval)) return between + interval->length * 31 * kNanosecondsPerDay;
  if (interval->unit == Interval::Unit::business_days) return between + kNanosecondsPerDay;
  const bool is_in_seconds = table_.plan().schema.order_type == ColumnType::timestamp;
  return between + interval->length * static_cast<double>(is_in_seconds ? kSecond : tick_nanoseconds_);
}

std::vector<Column> CalendarFitter::finish(const std::optional<Interval>& interval) const {
  std::vector<Column> columns;
  for (size_t index = 0; index < seen_.size(); ++index) {
    const CalendarPart part = kCalendarParts[index];
    if (std::popcount(seen_[index]) < 2 || span(interval) < static_cast<double>(kTwoCycles[index])) continue;
    if (is_monthly(interval) && part != CalendarPart::month) continue;  // the others vary by accident
    columns.push_back({.name = std::string(name_of(part)),
                       .type = Column::Type::integer,
                       .labels = calendar_labels(part),
                       .calendar = Column::Calendar{part, tick_nanoseconds_}});
  }
  if (!columns.empty()) return columns;
  throw DataError(
      "{}: in the training split, from {} to {}, no part of the calendar both varies and comes round twice; "
      "leave --calendar out",
      table_.name(), format_timestamp(earliest_), format_timestamp(latest_));
}

}  // namespace dew
