#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "objective/table/event_task.h"
#include "objective/table/scored_sequences.h"

namespace dew {

/// The views that score a split: each target that has a history is in exactly one, whatever the stored
/// windows are. With a stride of 1, a target is predicted from the full context before it, as by `predict
/// --all`.
class ScoredViews {
 public:
  struct View {
    /// The context's inputs, their targets up to the offset, and finally any target beyond those.
    Events events;
    int64_t pad = 0;
    int64_t first_scored = 0;  // of the inputs; earlier ones are only context
    bool has_later_answer = false;
    int64_t sequence = 0;
    int64_t position = 0;  // in the sequence, of the first of `events`; below 0 where that is padding
  };

  /// `stride` targets share a view. It defaults to the smallest that keeps validation cheap. `task` must
  /// outlive it.
  ScoredViews(std::unique_ptr<ScoredSequences> sequences, const EventTask& task, const ModelConfig& model,
              size_t columns, std::optional<int64_t> stride);

  const ScoredSequences& sequences() const { return *sequences_; }
  /// At least 1, so that a split with no target still gives an evaluation.
  int64_t examples() const { return std::max<int64_t>(std::ssize(example_ends_), 1); }
  /// The indices of the views that an example packs.
  Range views_of(int64_t example) const;
  View read(int64_t index) const;

 private:
  /// The positions of a sequence's inputs whose targets are the split's own.
  struct Rows {
    int64_t begin = 0;
    int64_t end = 0;
  };

  Rows rows_of(int64_t sequence) const;
  /// Of the views that are a stride apart, from the last row back. Any rows before them share one more.
  int64_t strided_views(const Rows& rows, int64_t stride) const;
  std::vector<int64_t> view_ends(int64_t stride) const;
  int64_t affordable_stride() const;
  /// The rows that a view scores.
  Rows scored_in(int64_t sequence, int64_t index) const;
  void pack();
  void find_occurrences();
  /// The position of the target of final_value or next_occurrence, searching from `from`.
  std::optional<int64_t> later_answer(int64_t sequence, int64_t from) const;

  std::unique_ptr<ScoredSequences> sequences_;
  const EventTask& task_;
  int64_t context_;
  int64_t shared_rows_;  // the first ones of a sequence, which one view serves at any stride
  size_t columns_;
  int64_t stride_;
  std::vector<int64_t> ends_;          // cumulative count of views, by sequence
  std::vector<int64_t> example_ends_;  // cumulative count of views, by example
  /// The sequences and positions of the events that next_occurrence waits for, ascending.
  std::vector<std::pair<int64_t, int64_t>> occurrences_;
};

}  // namespace dew
