#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "data/table/event_time.h"
#include "data/table/events.h"

namespace dew {

/// Rows that an evenly spaced series lacks between two of its events.
struct Hole {
  static constexpr int64_t kMaxSteps = int64_t{1} << 31;  // beyond any context and horizon

  int64_t event = 0;  // the one after it
  int64_t steps = 0;
  EventTime last;  // the time of the one before it
};

/// Those of the ascending `holes` that lie right before one of the events [begin, end).
inline std::span<const Hole> holes_among(std::span<const Hole> holes, int64_t begin, int64_t end) {
  return {std::ranges::lower_bound(holes, begin, {}, &Hole::event),
          std::ranges::lower_bound(holes, end, {}, &Hole::event)};
}

/// How many rows are absent between two events. Half an interval of slack allows for clocks that change or
/// drift. Requires has_interval().
int64_t absent_steps(const TableSchema& schema, EventTime last, EventTime next);

/// The steps in time of one sequence: its events, and an event of missing values for each absent row. A
/// forecaster counts steps, so a hole would otherwise shift its lags and its horizon.
class TimeGrid {
 public:
  /// The holes ascend. The schema must outlive it.
  TimeGrid(const TableSchema& schema, std::span<const Hole> holes);

  int64_t step_of(int64_t event) const;
  int64_t events_before(int64_t step) const;
  /// Sets `events`, from the offset `at`, to the steps [begin, end). `source` has the events among them, and
  /// starts with the event `first`.
  void read(int64_t begin, int64_t end, const Events& source, int64_t first, Events& events,
            int64_t at) const;

 private:
  struct PlacedHole : Hole {
    int64_t end = 0;  // the step of `event`
  };

  void fill(const Hole& hole, int64_t skipped, int64_t count, Events& events, int64_t at) const;

  const TableSchema* schema_;
  std::vector<PlacedHole> holes_;
};

}  // namespace dew
