#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/table/sort/sorted_table.h"

namespace dew {

/// One pass over a sorted table, which also derives the gap column.
class TableScan {
 public:
  explicit TableScan(const SortedTable& table);

  /// Moves to the next sequence, and returns false once none is left.
  bool next();
  size_t group() const { return static_cast<unsigned char>(cursor_->key().front()); }
  std::string id() const;
  int64_t length() const { return cursor_->length(); }
  /// How many of its rows have been read.
  int64_t position() const { return position_; }

  /// Of the last of those, if there is one.
  std::optional<EventTime> last_time() const {
    return position_ > 0 ? std::optional(table_.time(last_row_.data())) : std::nullopt;
  }

  /// The next rows, up to the position `end`; empty once that is reached. Valid until the next call.
  std::span<const Word> read_until(int64_t end);

  /// How many of the rows read have the same order values as the previous row.
  int64_t ties() const { return ties_; }

 private:
  double gap(const Word* before, const Word* after) const;

  const SortedTable& table_;
  std::unique_ptr<RowCursor> cursor_;
  std::optional<size_t> gap_word_;
  int64_t most_rows_;
  std::vector<Word> words_;
  int64_t position_ = 0;
  std::vector<Word> last_row_;  // of the last read
  int64_t ties_ = 0;
};

}  // namespace dew
