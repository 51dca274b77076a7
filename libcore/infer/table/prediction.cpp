#include "infer/table/prediction.h"

#include <algorithm>

#include "base/error.h"

namespace dew {

Prediction Prediction::after_event(const EventSequence& sequence, int64_t event) {
  const std::span<const std::string> order = sequence.order_of(event);
  return {.sequence = sequence.id, .after = std::vector<std::string>(order.begin(), order.end())};
}

Random Prediction::random(uint64_t seed) const {
  Random stream = Random(seed).fork(sequence);
  for (const std::string& value : after) stream = stream.fork(value);
  stream = stream.fork(step - 1);
  return path == 1 ? stream : stream.fork(path);
}

RecentEvents::RecentEvents(const TableSchema& table, const EventSequence& sequence, int64_t end,
                           int64_t context, const TimeGrid& grid)
    : schema(&table), events(table.columns.size(), context + 1), time(sequence.times[end - 1]) {
  const int64_t origin = grid.step_of(end - 1) + 1;
  pad = std::max<int64_t>(context - origin, 0);
  grid.read(origin - context + pad, origin, sequence.events, 0, events, pad);
  for (size_t column = 0; column < table.columns.size(); ++column)
    events.column(column).back() = table.columns[column].missing();
}

void RecentEvents::append(const PredictionLayout& layout, const Prediction& prediction) {
  const auto push = [&](size_t column, float cell) {
    const std::span<float> cells = events.column(column).first(events.length() - 1);
    std::shift_left(cells.begin(), cells.end(), 1);
    cells.back() = cell;
  };
  time = prediction.time.value_or(time);
  for (size_t column = 0, target = 0; column < schema->columns.size(); ++column) {
    const Column& described = schema->columns[column];
    const bool is_target = target < layout.targets.size() && layout.targets[target].column == column;
    if (described.is_calendar() && prediction.time) {
      push(column, calendar_cell(described, time));
    } else if (is_target) {
      push(column, prediction.targets[target].cell(described));
    }
    target += is_target ? 1 : 0;
  }
  pad = std::max<int64_t>(pad - 1, 0);
}

void require_inputs_known(const std::string& option, const std::string& model, const TableSchema& schema,
                          std::span<const size_t> inputs, const PredictionLayout& layout) {
  for (const size_t input : inputs) {
    const Column& column = schema.columns[input];
    if (std::ranges::count(layout.targets, input, &PredictionLayout::Target::column) > 0) continue;
    if (column.is_calendar() && layout.has_time) continue;
    throw UsageError("{}: {} reads the column {} but does not predict it; {}", option, model, column.name,
                     column.is_calendar() ? "make the dataset with --gap, so that it predicts the time"
                     : column.is_hashed()
                         ? "train without it in objective.inputs"
                         : "train without it in objective.inputs, or with it among objective.targets");
  }
}

}  // namespace dew
