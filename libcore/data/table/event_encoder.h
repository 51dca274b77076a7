#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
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

  int32_t id(size_t column, const Word* row) {
    if (ids_[column].empty()) return computed_id(column, row);
    const Word code = row[1 + column];
    const int32_t id = ids_[column][code];
    if (id == kMaskId) ++missing_[column];
    if (id == kOtherId && unseen_[column]++ == 0) first_unseen_[column] = code;
    return id;
  }

  /// NaN where it is missing.
  float real(size_t column, const Word* row) {
    if (row[1 + column] == kMissingWord) {
      ++missing_[column];
      return std::numeric_limits<float>::quiet_NaN();
    }
    const Column& scale = schema_.columns[column];
    const double value = real_of_word(row[1 + column]);
    const double scaled = (value - scale.mean) / scale.unit();
    if (std::abs(scaled) > std::numeric_limits<float>::max()) refuse_real(scale, value);
    return static_cast<float>(scaled);
  }

  /// The cell of Events in a sequence's end event.
  float end_cell(size_t column) const;

  /// For each column. A sequence's first event has no gap, which counts as missing.
  const std::vector<int64_t>& missing() const { return missing_; }
  const std::vector<int64_t>& unseen() const { return unseen_; }

  /// Warns of unseen labels and missing values. `place` is such as "val" or "events.csv".
  void warn(std::string_view place) const;

 private:
  /// Of a column that has no dictionary in the table.
  int32_t computed_id(size_t column, const Word* row);
  [[noreturn]] void refuse_real(const Column& scale, double value) const;

  const SortedTable& table_;
  const TableSchema& schema_;
  std::vector<std::vector<int32_t>> ids_;  // [column][code]
  std::vector<KeyTable> digests_;          // of a capped column's labels, in their order
  std::vector<int64_t> missing_;
  std::vector<int64_t> unseen_;
  std::vector<Word> first_unseen_;
};

}  // namespace dew
