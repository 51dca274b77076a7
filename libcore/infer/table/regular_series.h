#pragma once

#include "data/table/sequence_reader.h"

namespace dew {

/// A forecaster counts steps, so a row that is absent from an evenly spaced series would shift all that
/// follows. This puts an event of missing values in each such place, up to `most` in a row. Other series stay
/// as they are.
void fill_absent_rows(const TableSchema& schema, int64_t most, EventSequence& sequence);

/// Whether fill_absent_rows() added the event.
inline bool is_filled_in(const EventSequence& sequence, int64_t event) {
  return sequence.order_of(event).front().empty();
}

}  // namespace dew
