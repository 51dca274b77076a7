#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "io/table/numbers.h"
#include "io/table/options.h"

namespace dew {

enum class ColumnType : uint8_t { text, integer, real, boolean, timestamp };

std::string_view name_of(ColumnType type);

enum class CellKind : uint8_t {
  missing,        // empty, null, or a word such as N/A
  maybe_missing,  // NA, None or a dash: a label among labels, and missing among numbers
  untyped,        // from CSV
  // JSON and Parquet say what a value is. Its text is then dew's own spelling: 12, 0.5, true, ISO 8601.
  text,
  integer,
  real,
  boolean,
  timestamp,
};

/// A value as valid UTF-8, without its quotes and the spaces around them.
struct TableCell {
  std::string_view text;
  CellKind kind = CellKind::missing;
};

/// Whether `cell` has no value, in a column of `type`.
inline bool is_missing(const TableCell& cell, ColumnType type) {
  return cell.kind == CellKind::missing || (cell.kind == CellKind::maybe_missing && type != ColumnType::text);
}

/// How a column's cells become values. survey_columns() finds it. Each function returns nullopt for a cell
/// that is missing or of another type.
struct ColumnReading {
  ColumnType type = ColumnType::text;
  /// Decides only ambiguous cells: 1,234 and 1.234, but not 1,5.
  DecimalMark decimal_mark = DecimalMark::point;
  DateOrder date_order = DateOrder::ymd;

  bool operator==(const ColumnReading&) const = default;

  /// Exact: never by way of a float. Takes 1,234,567 and 12.0 too.
  [[gnu::always_inline]] std::optional<int64_t> integer(const TableCell& cell) const {
    const table::PlainNumber plain(cell.text);
    if (plain.is_integer() && cell.kind != CellKind::missing) return plain.digits;
    return rebuilt(scan_integer(cell));
  }
  /// Always finite.
  [[gnu::always_inline]] std::optional<double> real(const TableCell& cell) const {
    const table::PlainNumber plain(cell.text);
    if (plain.is_clear() && cell.kind != CellKind::missing) return plain.real();
    return rebuilt(scan_real(cell));
  }
  /// true, false, and as Excel writes them in some other languages.
  static std::optional<bool> boolean(const TableCell& cell);
  /// Nanoseconds since 1970 in UTC, and so of the years 1678 to 2261. A time with no offset counts as UTC.
  std::optional<int64_t> timestamp(const TableCell& cell) const;

  /// The same as integer() and real(), without their fast path.
  std::optional<int64_t> scan_integer(const TableCell& cell) const;
  std::optional<double> scan_real(const TableCell& cell) const;

 private:
  /// A plain copy would make GCC pass the fast path's result through memory too, with a stall.
  template <class Value>
  [[gnu::always_inline]] static std::optional<Value> rebuilt(const std::optional<Value>& value) {
    if (!value) return std::nullopt;
    return *value;
  }
};

/// "2024-03-04T05:06:07", with as many groups of three decimals as it needs.
std::string format_timestamp(int64_t nanoseconds);

}  // namespace dew
