#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/table/calendar.h"
#include "io/json/json.h"
#include "io/table/values.h"

namespace dew {

constexpr int32_t kPaddingId = 0;
constexpr int32_t kOtherId = 1;  // a label that training never saw, or that a cap left out
constexpr int32_t kMaskId = 2;   // a missing or masked value
constexpr int32_t kFirstLabelId = 3;
constexpr int32_t kEndId = kFirstLabelId + 1;  // `true` in the end column

/// Below 2^24, so a float holds any id.
constexpr int64_t kMaxLabels = 4'194'304;
constexpr int64_t kMaxColumns = 1024;

/// How one column's values become a model's inputs, and its outputs become values again.
struct Column {
  enum class Type : uint8_t { text, integer, boolean, real };

  struct Calendar {
    CalendarPart part = CalendarPart::minute;
    int64_t tick_nanoseconds = 1;  // the unit of the order column, where that holds Unix times
  };

  std::string name;
  Type type = Type::text;
  std::vector<std::string> labels;  // of the ids from kFirstLabelId on; integers in their shortest form
  double mean = 0;
  double deviation = 0;
  // Statistics of the training split, for baselines. Files of version 0.1 lack them.
  std::optional<int32_t> most_common;  // an id
  std::optional<double> median;
  std::vector<int64_t> counts;  // for each of `labels`; empty in older files

  int64_t buckets = 0;     // if hashed, and it then has no labels
  bool is_capped = false;  // whether rare labels of the training split were left out
  /// Where it is derived from the event's time.
  std::optional<Calendar> calendar;

  bool is_real() const { return type == Type::real; }
  bool is_hashed() const { return buckets > 0; }
  bool is_calendar() const { return calendar.has_value(); }
  int64_t classes() const { return kFirstLabelId + std::ssize(labels) + buckets; }
  /// The cell that Events uses for a missing value.
  float missing() const { return is_real() ? NAN : kMaskId; }
  bool is_missing(float cell) const { return is_real() ? std::isnan(cell) : cell == kMaskId; }

  /// The scale by which the column is normalised.
  double unit() const { return deviation == 0 ? 1 : deviation + 1e-9; }
  /// The stored value of a normalised 1. Version 0.1 left a constant column's deviation at 0, and divided by
  /// 1e-9.
  float stored_unit() const { return deviation == 0 ? 1e9F : 1; }
  float normalize(double value) const { return static_cast<float>((value - mean) / unit()); }
  double restore(float normalized) const { return normalized * unit() + mean; }
};

std::string_view name_of(Column::Type type);

/// The time from each event to the next, where that is regular.
struct Interval {
  enum class Unit : uint8_t { gap, months, month_ends, business_days };

  Unit unit = Unit::gap;  // which is a gap's: seconds, or the order column's own
  double length = 1;
};

std::string_view name_of(Interval::Unit unit);

/// The format of the table of a dataset or a model. It is to events what a tokenizer is to text.
struct TableSchema {
  std::string id_column;  // empty where the table is one series
  std::string order_column;
  ColumnType id_type = ColumnType::integer;     // or text
  ColumnType order_type = ColumnType::integer;  // or real, or timestamp: a gap is then in seconds
  /// The derived one among `columns`: the time since the sequence's previous event.
  std::optional<std::string> gap_column;
  /// Those of the table and the gap come first, and then any calendar columns and the end column.
  std::vector<Column> columns;
  /// Tie-breakers for `order_column`.
  std::vector<std::string> later_order_columns;
  /// The words of --missing: the default for any table that is read with this schema.
  std::optional<std::vector<std::string>> missing_words;
  /// The derived one among `columns` that is true in one more event, after a sequence's last.
  std::optional<std::string> end_column;
  // Of the training split's times. Older files lack them.
  std::optional<Interval> interval;
  std::optional<double> resolution;  // in a gap's units

  /// Throws a DataError that names `source`.
  static TableSchema from_json(const Json& json, const std::string& source);
  Json to_json() const;

  /// Sixteen hex digits of a hash of the columns' names, types, labels and scales.
  std::string fingerprint() const;
  std::vector<std::string> names() const;
  std::vector<std::string> order_columns() const;
  /// `names` is not empty.
  void set_order_columns(const std::vector<std::string>& names);
  /// The order columns, and then the id column if there is one.
  std::vector<std::string> key_columns() const;
  /// The index in `columns`. Letter case and outer spaces are ignored.
  std::optional<size_t> find(std::string_view name) const;
  std::optional<size_t> gap_place() const { return gap_column ? find(*gap_column) : std::nullopt; }
  std::optional<size_t> end_place() const { return end_column ? find(*end_column) : std::nullopt; }
  /// Whether it is a calendar column or the end column. They take no room while rows are sorted.
  bool is_appended(const Column& column) const { return column.is_calendar() || column.name == end_column; }
};

}  // namespace dew
