#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "data/table/schema.h"
#include "data/table/sort/sorted_table.h"

namespace dew {

/// Finds the interval and the resolution of the times in the rows that are added.
class SpacingFitter {
 public:
  explicit SpacingFitter(const SortedTable& table) : table_(table) {}

  /// `continues` if the rows follow the last ones in their sequence.
  void add(std::span<const Word> rows, bool continues);
  void finish(TableSchema& schema) const;

 private:
  /// Boyer and Moore's majority vote. Each vote for another value costs the leader one of its own.
  struct Vote {
    double leader = 0;
    int64_t lead = 0;
    int64_t multiples = 0;  // votes for a whole multiple of the leader of their time

    void add(double value, double tolerance = 0);
  };

  void add_real(double time, bool continues);
  void add_timestamp_gap(int64_t before, int64_t after);
  std::optional<Interval> interval() const;

  const SortedTable& table_;
  EventTime last_;
  int64_t gaps_ = 0;
  Vote lengths_;
  Vote months_;
  int64_t month_ends_ = 0;        // gaps from one to another
  int64_t business_days_ = 0;     // gaps from one to the next
  int64_t to_business_days_ = 0;  // gaps of whole days that end on one
  size_t time_unit_ = 0;          // the first of kTimeUnits that divides every gap
  size_t decimals_ = 0;           // that real times need
};

/// Finds the parts of the calendar that a model could learn from in the rows that are added.
class CalendarFitter {
 public:
  explicit CalendarFitter(const SortedTable& table) : table_(table) {}

  /// Throws unless the order values are times, or numbers that may be Unix times.
  void add(std::span<const Word> rows);
  /// Columns that are named for their parts alone. Throws if there is none.
  std::vector<Column> finish(const std::optional<Interval>& interval) const;

 private:
  int64_t tick_of(const Word* row) const;
  double span(const std::optional<Interval>& interval) const;

  const SortedTable& table_;
  int64_t tick_nanoseconds_ = 0;
  int64_t earliest_ = std::numeric_limits<int64_t>::max();
  int64_t latest_ = std::numeric_limits<int64_t>::min();
  std::array<uint64_t, kCalendarParts.size()> seen_{};  // a bit for each label
};

}  // namespace dew
