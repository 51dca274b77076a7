#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dew {

enum class TableFormat : uint8_t { csv, tsv, jsonl, parquet };
enum class DecimalMark : uint8_t { point, comma };
/// Of a date such as 03/04/2024. One that starts with a year of four digits needs none.
enum class DateOrder : uint8_t { dmy, mdy, ymd };
/// What a double quote at the start of a cell is: RFC 4180's quoting, or part of the text.
enum class Quotes : uint8_t { csv, literal };

/// As the flags spell them.
std::string_view name_of(TableFormat format);
std::string_view name_of(DecimalMark mark);
std::string_view name_of(DateOrder order);
std::string_view name_of(Quotes quotes);

/// By the extension, ignoring .gz or .zst.
std::optional<TableFormat> table_format_of(const std::string& path);

/// What is not set here is inferred from the data.
struct TableOptions {
  /// Read in order. "-", or an empty list, means stdin, and a folder the tables below it.
  std::vector<std::string> paths;
  std::optional<TableFormat> format;
  std::optional<std::string> delimiter;
  std::optional<Quotes> quotes;
  /// The columns of CSV and TSV that have no header row. An empty name leaves its column out.
  std::vector<std::string> header;
  std::optional<DecimalMark> decimal_mark;
  std::optional<DateOrder> date_order;
  /// Of text with no byte-order mark, as iconv names it. Empty means UTF-8.
  std::string encoding;
  /// The words that mean a missing value, in place of the usual ones. An empty cell always does.
  std::optional<std::vector<std::string>> missing_words;
  /// For a caller whose results must line up with the rows. A row of CSV or TSV whose cells are all empty
  /// then counts, unless it is a blank line at the end of the file.
  bool keeps_empty_rows = false;
  /// Columns that the caller will ask for. They help to tell a header from the title above it.
  std::vector<std::string> expected_columns;
  /// The file or folder that the caller will write, which is left out of any folder that is read.
  std::string output;
};

}  // namespace dew
