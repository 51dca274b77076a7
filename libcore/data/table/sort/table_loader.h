#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/table/sort/repeated_rows.h"
#include "data/table/sort/sorted_table.h"

namespace dew {

/// Parses batches of cells into the rows of a table, on all threads.
class TableLoader {
 public:
  /// `names` are the columns of the batches: the plan's keys first, and all its others among the rest. All
  /// but they must outlive it.
  TableLoader(SortedTable& table, const TableReader& reader, std::vector<std::string> names,
              const SortedTable::Options& options);

  void add(std::span<const RowBatch> batches);
  /// Warns of skipped rows, and sorts.
  void finish();

 private:
  struct Slice;

  void parse(Slice& slice) const;
  void find_rows_to_skip(Slice& slice) const;
  void parse_order(Slice& slice, size_t index) const;
  void parse_ids(Slice& slice) const;
  void parse_column(Slice& slice, size_t column) const;
  void add_new_keys(Slice& slice);
  void watch_for_repeats(const Slice& slice);

  SortedTable& table_;
  const TablePlan& plan_;
  const TableReader& reader_;
  const SortedTable::Options& options_;
  std::vector<std::string> names_;
  std::vector<size_t> cells_;  // for each of the plan's readings, its index in a batch
  size_t id_cells_;            // after the order values
  bool has_id_;
  RepeatedRows repeats_;
  int64_t skipped_ = 0;
  std::string first_skipped_;
};

}  // namespace dew
