#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "data/table/event_time.h"
#include "data/table/sort/row_sorter.h"
#include "data/table/sort/sort_options.h"
#include "data/table/table_plan.h"
#include "io/table/reader.h"

namespace dew {

/// Limits over all columns, so that the labels fit a manifest or a checkpoint.
constexpr int64_t kMaxAllLabels = 5'000'000;
constexpr size_t kMaxAllLabelBytes = 50'000'000;

/// A table's rows, parsed and sorted. A row is its first order value, a word for each of the plan's readings,
/// and its other order values. A real is a sortable word, and a label is a code in labels(), or else its
/// bucket_word() or digest_word().
class SortedTable {
 public:
  struct Options {
    SortOptions sorting;
    std::function<File()> create_scratch;
    /// For each of the reader's sources. Rows of two groups are never one sequence. Empty puts all in group
    /// 0.
    std::vector<uint8_t> groups;
    bool refuses_repeats = false;  // if one file duplicates another's rows
  };

  /// Surveys the columns, and in the same pass parses the rows by the types that the first of them suggest.
  /// Where those prove wrong, it takes a second pass.
  static std::unique_ptr<SortedTable> read(TableReader& reader, const TablePlanner& planner,
                                           const Options& options);

  /// An empty one, for a TableLoader to fill.
  SortedTable(const TableReader& reader, TablePlan plan, const Options& options);

  const TablePlan& plan() const { return plan_; }
  /// Of the inputs, for messages.
  const std::string& name() const { return name_; }
  int64_t rows() const { return rows_; }
  size_t width() const { return order_.width; }
  const RowOrder& order() const { return order_; }
  /// The offset of an order column's value in a row.
  size_t order_word(size_t index) const { return index == 0 ? 0 : plan_.readings.size() + index; }
  int64_t runs() const { return sorter_.runs(); }
  int64_t memory_bytes() const { return memory_bytes_; }

  /// The labels that occur in a categorical column, as keys that sort as the labels do.
  const KeyTable& labels(size_t column) const { return labels_[column]; }
  std::string label(size_t column, Word code) const;
  bool has_digests(size_t column) const { return plan_.schema.columns[column].is_capped; }
  /// Makes a pass over `reader`, and adds the labels that have these digests to labels().
  void read_labels(TableReader& reader, std::unordered_set<Word> digests);

  EventTime time(const Word* row) const {
    if (plan_.orders.front().type == ColumnType::real) return real_of_word(*row);
    return integer_of_word(*row) + (has_clock(row) ? integer_of_word(row[order_word(1)]) : 0);
  }
  /// Whether the first order value is a date, and the second its time of day.
  bool has_clock(const Word* row) const {
    if (!may_have_clock_) return false;
    const int64_t date = integer_of_word(*row);
    const int64_t clock = integer_of_word(row[order_word(1)]);
    return date % kNanosecondsPerDay == 0 && clock >= 0 && clock <= kNanosecondsPerDay;
  }

  /// An order value of a row, in its shortest form or ISO 8601.
  std::string order_text(const Word* row, size_t index) const;

 private:
  friend class TableScan;
  friend class TableLoader;

  void check_label_limits() const;

  TablePlan plan_;
  std::string name_;
  RowOrder order_;
  bool may_have_clock_;
  int64_t memory_bytes_;
  std::vector<KeyTable> labels_;
  RowSorter sorter_;
  int64_t rows_ = 0;
};

}  // namespace dew
