#include "objective/table/forecast_origins.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace dew {

ForecastOrigins::ForecastOrigins(std::unique_ptr<ScoredSequences> sequences, size_t columns,
                                 const Rules& rules)
    : sequences_(std::move(sequences)), columns_(columns), rules_(rules) {
  for (int64_t sequence = 0; sequence < sequences_->count(); ++sequence) {
    int64_t origins = sequences_->length(sequence) - first_origin(sequence);
    if (rules.needs_whole_horizon && origins > 0) origins = std::max<int64_t>(origins - rules.horizon + 1, 1);
    ends_.push_back(ends_.back() + divide_up(origins, rules.stride));
  }
}

ForecastOrigins::Window ForecastOrigins::read(int64_t index) const {
  const int64_t sequence = std::ranges::upper_bound(ends_, index) - ends_.begin() - 1;
  const int64_t origin = first_origin(sequence) + (index - ends_[sequence]) * rules_.stride;
  Window window{.events = Events(columns_, rules_.context + rules_.horizon),
                .pad = std::max<int64_t>(rules_.context - origin, 0),
                .steps = std::min(rules_.horizon, sequences_->length(sequence) - origin),
                .sequence = sequence,
                .origin = origin};
  sequences_->read(sequence, origin - rules_.context + window.pad, origin + window.steps, window.events,
                   window.pad);
  return window;
}

}  // namespace dew
