#include "infer/table/regular_series.h"

#include <algorithm>

namespace dew {
namespace {

double as_real(EventTime time) {
  return std::visit([](auto value) { return static_cast<double>(value); }, time);
}

/// The times that are missing between two events. Half an interval of slack allows for clocks that change or
/// drift.
std::vector<EventTime> absent_times(const TableSchema& schema, EventTime last, EventTime next, int64_t most) {
  std::vector<EventTime> times;
  while (std::ssize(times) < most) {
    const EventTime time = after_interval(schema, last);
    if (as_real(next) - as_real(time) <= (as_real(time) - as_real(last)) / 2) break;
    times.push_back(last = time);
  }
  return times;
}

}  // namespace

void fill_absent_rows(const TableSchema& schema, int64_t most, EventSequence& sequence) {
  if (!has_interval(schema)) return;
  constexpr int64_t kAbsent = -1;
  EventSequence filled{.id = sequence.id};
  std::vector<int64_t> sources;  // for each event of `filled`
  for (int64_t event = 0; event < sequence.events.length(); ++event) {
    const std::span<const std::string> order = sequence.order_of(event);
    if (event > 0)
      std::ranges::copy(absent_times(schema, sequence.times[event - 1], sequence.times[event], most),
                        std::back_inserter(filled.times));
    sources.resize(filled.times.size(), kAbsent);
    filled.order.resize(filled.times.size() * order.size());
    sources.push_back(event);
    filled.times.push_back(sequence.times[event]);
    filled.order.insert(filled.order.end(), order.begin(), order.end());
  }
  if (std::ssize(sources) == sequence.events.length()) return;

  filled.events = Events(schema.columns.size(), std::ssize(sources));
  for (size_t place = 0; place < schema.columns.size(); ++place) {
    const Column& column = schema.columns[place];
    for (size_t event = 0; float& cell : filled.events.column(place)) {
      const int64_t source = sources[event];
      cell = source != kAbsent      ? sequence.events.column(place)[source]
             : column.is_calendar() ? calendar_cell(column, filled.times[event])
                                    : column.missing();
      ++event;
    }
  }
  sequence = std::move(filled);
}

}  // namespace dew
