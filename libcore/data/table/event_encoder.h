#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/table/schema.h"
#include "data/table/sort/sorted_table.h"

namespace dew {

/// Encodes a sorted table's cells as ids and normalised reals, and counts missing and unseen values.
class EventEncoder {
 public:
  /// Both must outlive it.
  EventEncoder(const SortedTable& table, const TableSchema& schema);

  /// Encodes one column of some rows into every `stride`th of `cells`.
  template <class Cell>
  void encode_ids(size_t column, std::span<const Word> rows, Cell* cells, size_t stride) {
    const size_t width = table_.width();
    const std::span<const int32_t> ids = ids_[column];
    for (size_t start = 0; start < rows.size(); start += width, cells += stride) {
      const int32_t id = ids.empty() ? kOtherId : ids[rows[start + 1 + column]];
      *cells = static_cast<Cell>(id >= kFirstLabelId ? id : other_id(column, &rows[start]));
    }
  }
  /// Likewise, with NaN for a missing value.
  void encode_reals(size_t column, std::span<const Word> rows, float* cells, size_t stride);

  /// The cell of Events in a sequence's end event.
  float end_cell(size_t column) const;

  /// For each column. A sequence's first event has no gap, which counts as missing.
  const std::vector<int64_t>& missing() const { return missing_; }
  const std::vector<int64_t>& unseen() const { return unseen_; }

  /// Warns of unseen labels and missing values. `place` is such as "val" or "events.csv".
  void warn(std::string_view place) const;

 private:
  /// Of any cell but a known label in a column that has a dictionary.
  int32_t other_id(size_t column, const Word* row);

  const SortedTable& table_;
  const TableSchema& schema_;
  std::vector<std::vector<int32_t>> ids_;  // [column][code]
  std::vector<KeyTable> digests_;          // of a capped column's labels, in their order
  std::vector<int64_t> missing_;
  std::vector<int64_t> unseen_;
  std::vector<Word> first_unseen_;
};

}  // namespace dew
