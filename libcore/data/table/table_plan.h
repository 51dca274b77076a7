#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/table/schema.h"
#include "io/table/reader.h"
#include "io/table/values.h"

namespace dew {

// The defaults of --id and --order.
constexpr const char* kDefaultIdColumn = "sequenceId";
constexpr const char* kDefaultOrderColumn = "itemPosition";

/// The user's options for a table's columns.
struct ColumnChoices {
  /// Unset means kDefaultIdColumn where the table has it. Empty means that the table is one series.
  std::optional<std::string> id;
  std::vector<std::string> order = {kDefaultOrderColumn};
  std::vector<std::string> columns;  // empty for all the others
  std::vector<std::string> categorical;
  std::vector<std::string> real;
  std::optional<std::string> gap;
};

/// Which columns to read, and how.
struct TablePlan {
  /// Without labels and scales, unless they were known before.
  TableSchema schema;
  ColumnReading id;
  std::vector<ColumnReading> orders;  // for each order column
  /// For each of the schema's columns but the appended ones; nothing for the gap.
  std::vector<std::optional<ColumnReading>> readings;
  int64_t rows = 0;

  /// The schema's key columns, and then those that have a reading.
  std::vector<std::string> names() const;
};

/// Reads the table once, and infers the types that the user left open.
TablePlan plan_table(TableReader& reader, const ColumnChoices& choices);

/// Reads the table once, to find how it spells the values of a schema's columns.
TablePlan plan_table(TableReader& reader, TableSchema schema);

/// "events.csv", or "a.csv and 2 more".
std::string inputs_name(const TableReader& reader);

}  // namespace dew
