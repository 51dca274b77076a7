#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/splits/splitting.h"
#include "data/table/table_scan.h"
#include "data/table/table_windowing.h"
#include "io/file/sha256.h"

namespace dew {

/// Decides which rows of each sequence go to which split, during one scan.
class SequenceCutter {
 public:
  /// For each split, the position at which its part of a sequence ends. The next one's starts there.
  using Ends = std::array<int64_t, kSplitNames.size()>;

  /// Both must outlive it. Throws if the times of --split-at do not suit the order column.
  SequenceCutter(const SortedTable& table, const TableDatasetOptions& options, SplitBy method);

  /// Call it for each of the scan's sequences in turn.
  Ends cut(const TableScan& scan);

  /// How many of those were too short for --hold-out-last, and stay whole in train.
  int64_t short_sequences() const { return short_sequences_; }

 private:
  Ends cut_last(int64_t length);
  Ends cut_at_times();
  size_t split_of(const TableScan& scan);

  const SortedTable& table_;
  const TableDatasetOptions& options_;
  SplitBy method_;
  std::string prefix_;
  Sha256 hash_;
  std::vector<EventTime> times_;
  std::optional<TableScan> ahead_;  // finds those times before the caller reads any row
  int64_t short_sequences_ = 0;
};

}  // namespace dew
