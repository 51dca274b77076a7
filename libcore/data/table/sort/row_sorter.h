#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/huge_pages.h"
#include "data/table/sort/key_table.h"
#include "data/table/sort/row_cursor.h"
#include "data/table/sort/row_runs.h"

namespace dew {

/// An external sort of rows: by sequence, then by a RowOrder. Whenever memory fills, it spills a sorted run.
class RowSorter {
 public:
  struct Options {
    RowOrder order;
    int64_t expected_rows = 0;  // a hint, so that a small table reserves little
    int64_t memory_bytes = 0;
    std::function<File()> create_scratch;
  };

  /// Rows for the caller to fill.
  struct Block {
    std::span<Word> words;          // [rows, width]
    std::span<uint32_t> sequences;  // [rows]: a code in keys(), or KeyTable::kNone to leave the row out
  };

  explicit RowSorter(Options options);
  RowSorter(const RowSorter&) = delete;
  RowSorter& operator=(const RowSorter&) = delete;

  /// Returns how many rows may be added, at least one. It may write a run, and so empty keys().
  int64_t make_room();
  /// The caller writes all their words and sequences.
  Block add(int64_t rows);
  KeyTable& keys() { return keys_; }

  void finish();
  /// After finish(), any number of times.
  std::unique_ptr<RowCursor> scan() const;
  /// 0 if everything fitted in memory.
  int64_t runs() const { return runs_ ? runs_->count() : 0; }

 private:
  class Cursor;

  void reserve(int64_t rows);
  /// Returns whether the entries hold all of their rows' order.
  bool group_by_sequence();
  void break_ties(std::span<Word> entries) const;
  void sort();
  void write_run();

  Options options_;
  int64_t most_rows_ = 0;  // that fit in the memory
  int64_t capacity_ = 0;
  int64_t faulted_words_ = 0;
  UnwrittenVector<Word> words_;
  UnwrittenVector<uint32_t> sequences_;
  KeyTable keys_;
  // Once sorted:
  std::vector<uint32_t> sorted_codes_;
  std::vector<uint32_t> starts_;   // each sequence's offset in entries_, then the end
  UnwrittenVector<Word> entries_;  // 32 leading bits of a row's first order value, and then its index
  std::optional<RowRuns> runs_;
};

}  // namespace dew
