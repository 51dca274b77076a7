#pragma once

#include <cstdint>
#include <vector>

#include "data/table/table_dataset.h"

namespace dew {

/// The sequences of a split, each with the history that a cut by position left in earlier splits. Positions
/// include that history.
class SplitSequences {
 public:
  /// `split` must outlive it.
  explicit SplitSequences(const TableSplit& split);

  int64_t count() const { return std::ssize(parts_.back().extents); }
  /// The number of events in earlier splits.
  int64_t history(int64_t sequence) const;
  /// With the history.
  int64_t length(int64_t sequence) const {
    return history(sequence) + parts_.back().extents[sequence].events;
  }
  /// The index among the split's stored events of a position, which must not be in the history.
  int64_t stored_event(int64_t sequence, int64_t position) const {
    return parts_.back().extents[sequence].first_event + position - history(sequence);
  }

  /// Copies the positions [begin, end) into `events`, at the offset `at`.
  void read(int64_t sequence, int64_t begin, int64_t end, Events& events, int64_t at) const;
  /// For each sequence, by position.
  std::vector<std::vector<Hole>> holes() const;

 private:
  struct Extent {
    int64_t first_event = 0;
    int64_t events = 0;
  };

  struct Part {
    const TableSplit* split = nullptr;
    std::vector<Extent> extents;  // for each sequence
  };

  std::vector<Part> parts_;  // oldest first, and the split itself last
};

}  // namespace dew
