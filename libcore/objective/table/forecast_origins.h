#pragma once

#include <memory>
#include <vector>

#include "objective/table/scored_sequences.h"

namespace dew {

/// The places in sequences from which a forecast starts: the step after each event but the last. Their
/// windows are steps of the TimeGrid.
class ForecastOrigins {
 public:
  struct Rules {
    int64_t context = 0;
    int64_t horizon = 0;
    /// Leaves out the origins whose horizon runs past the end, unless a sequence would then have none.
    bool needs_whole_horizon = false;
    int64_t stride = 1;
    /// After a hole, starts at the next event instead, so that each event is a first step.
    bool starts_at_events = false;
  };

  struct Window {
    Events events;  // the context, and then the horizon
    int64_t pad = 0;
    int64_t steps = 0;  // of the horizon, that the sequence has
    int64_t sequence = 0;
    int64_t event = 0;  // the position of the first event from the origin on
  };

  /// The schema must outlive it.
  ForecastOrigins(std::unique_ptr<ScoredSequences> sequences, const TableSchema& schema, const Rules& rules);

  int64_t count() const { return ends_.back(); }
  Window read(int64_t index) const;

 private:
  int64_t first_event(int64_t sequence) const { return std::max<int64_t>(sequences_->history(sequence), 1); }
  int64_t steps(int64_t sequence) const { return grids_[sequence].step_of(sequences_->length(sequence)); }

  std::unique_ptr<ScoredSequences> sequences_;
  size_t columns_;
  Rules rules_;
  std::vector<TimeGrid> grids_;      // for each sequence
  std::vector<int64_t> ends_ = {0};  // cumulative count of origins, from before the first sequence
};

}  // namespace dew
