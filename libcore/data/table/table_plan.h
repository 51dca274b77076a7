#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "data/table/schema.h"
#include "io/table/reader.h"
#include "io/table/survey.h"
#include "io/table/values.h"

namespace dew {

// The defaults of --id and --order.
constexpr const char* kDefaultIdColumn = "sequenceId";
constexpr const char* kDefaultOrderColumn = "itemPosition";

/// The values of an option that is given as N or as COLUMN=N.
struct ColumnNumbers {
  std::optional<int64_t> for_all;
  std::vector<std::pair<std::string, int64_t>> by_name;

  std::vector<std::string> names() const;
};

/// The user's options for a table's columns.
struct ColumnChoices {
  /// Unset means kDefaultIdColumn where the table has it. Empty means that the table is one series.
  std::optional<std::string> id;
  std::vector<std::string> order = {kDefaultOrderColumn};
  std::vector<std::string> columns;  // empty for all the others
  std::vector<std::string> categorical;
  std::vector<std::string> real;
  std::optional<std::string> gap;
  ColumnNumbers max_labels;
  ColumnNumbers min_count;
  ColumnNumbers buckets;
  bool calendar = false;
  bool end_event = false;
};

/// Which of a column's labels are kept.
struct LabelCap {
  int64_t max_labels = std::numeric_limits<int64_t>::max();
  int64_t min_count = 1;
};

/// Which columns to read, and how.
struct TablePlan {
  /// Without labels and scales, unless they were known before.
  TableSchema schema;
  ColumnReading id;
  std::vector<ColumnReading> orders;  // for each order column
  /// For each of the schema's columns but the appended ones; nothing for the gap.
  std::vector<std::optional<ColumnReading>> readings;
  std::vector<LabelCap> caps;  // for each of those, unless the labels were known before
  int64_t rows = 0;

  /// The schema's key columns, and then those that have a reading.
  std::vector<std::string> names() const;
  /// Of two plans from one planner: whether they differ in `rows` at most.
  bool reads_as(const TablePlan& other) const;
};

/// Makes a plan from a survey of some columns. The reader that it was made for must outlive it.
struct TablePlanner {
  std::vector<ColumnRequest> requests;  // the keys first
  std::function<TablePlan(const std::vector<ColumnSurvey>&, Remarks)> plan;
};

/// It infers the types that the user left open.
TablePlanner table_planner(const TableReader& reader, const ColumnChoices& choices);

/// It finds how the table spells the values of a schema's columns.
TablePlanner table_planner(const TableReader& reader, TableSchema schema);

/// "events.csv", or "a.csv and 2 more".
std::string inputs_name(const TableReader& reader);

}  // namespace dew
