#include "objective/table/forecast_origins.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace dew {

ForecastOrigins::ForecastOrigins(std::unique_ptr<ScoredSequences> sequences, const TableSchema& schema,
                                 const Rules& rules)
    : sequences_(std::move(sequences)), columns_(schema.columns.size()), rules_(rules) {
  for (int64_t sequence = 0; const std::vector<Hole>& holes : sequences_->holes()) {
    const TimeGrid& grid = grids_.emplace_back(schema, holes);
    int64_t origins = sequences_->length(sequence) - first_event(sequence);
    if (rules.needs_whole_horizon && origins > 0)
      origins = std::max<int64_t>(
          grid.events_before(steps(sequence) - rules.horizon) - first_event(sequence) + 1, 1);
    ends_.push_back(ends_.back() + divide_up(origins, rules.stride));
    ++sequence;
  }
}

ForecastOrigins::Window ForecastOrigins::read(int64_t index) const {
  const int64_t sequence = std::ranges::upper_bound(ends_, index) - ends_.begin() - 1;
  const int64_t event = first_event(sequence) + (index - ends_[sequence]) * rules_.stride;
  const TimeGrid& grid = grids_[sequence];
  const int64_t origin = rules_.starts_at_events ? grid.step_of(event) : grid.step_of(event - 1) + 1;
  Window window{.events = Events(columns_, rules_.context + rules_.horizon),
                .pad = std::max<int64_t>(rules_.context - origin, 0),
                .steps = std::min(rules_.horizon, steps(sequence) - origin),
                .sequence = sequence,
                .event = event};
  const int64_t begin = origin - rules_.context + window.pad;
  const int64_t first = grid.events_before(begin);
  Events present(columns_, grid.events_before(origin + window.steps) - first);
  sequences_->read(sequence, first, first + present.length(), present, 0);
  grid.read(begin, origin + window.steps, present, first, window.events, window.pad);
  return window;
}

}  // namespace dew
