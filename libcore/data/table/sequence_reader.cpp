#include "data/table/sequence_reader.h"

#include <algorithm>
#include <utility>

#include "data/table/event_encoder.h"
#include "data/table/table_scan.h"
#include "io/file/temporary.h"

namespace dew {
namespace {

TableOptions expecting(TableOptions options, const TableSchema& schema) {
  options.expected_columns = schema.key_columns();
  if (!options.missing_words) options.missing_words = schema.missing_words;
  return options;
}

TableSchema narrowed(TableSchema schema, const std::vector<size_t>& wanted) {
  const std::vector<Column> all = std::exchange(schema.columns, {});
  for (const size_t place : wanted) schema.columns.push_back(all[place]);
  if (schema.gap_column && !schema.find(*schema.gap_column)) schema.gap_column.reset();
  if (schema.end_column && !schema.find(*schema.end_column)) schema.end_column.reset();
  return schema;
}

}  // namespace

struct SequenceReader::State {
  State(TableReader& reader, const TableSchema& schema, const SortOptions& sorting)
      : sorted(SortedTable::read(reader, table_planner(reader, schema),
                                 {.sorting = sorting, .create_scratch = [] {
                                    return create_temporary("the rows being sorted");
                                  }})) {}

  std::unique_ptr<SortedTable> sorted;
  const SortedTable& table = *sorted;
  TableScan scan{table};
  EventEncoder encoder{table, table.plan().schema};
  std::vector<size_t> places;
  size_t all_columns = 0;
  TableSchema timing;  // only the type and the interval of the training split's times
  bool has_end_column = false;
  bool adds_ends = false;
  bool has_ended = false;

  void add_end(EventSequence& sequence) const {
    const int64_t last = sequence.events.length() - 1;
    for (size_t column = 0; column < places.size(); ++column)
      sequence.events.column(places[column])[last] = encoder.end_cell(column);
    const size_t orders = table.plan().orders.size();
    for (size_t index = 0; index < orders; ++index)
      sequence.order.push_back(sequence.order[sequence.order.size() - orders]);
    sequence.times.push_back(sequence.times.back());
  }
};

SequenceReader::SequenceReader(const TableSchema& schema, std::vector<size_t> wanted, TableOptions options,
                               const SortOptions& sorting) {
  TableReader reader(expecting(std::move(options), schema));
  std::ranges::stable_partition(wanted,
                                [&](size_t place) { return !schema.is_appended(schema.columns[place]); });
  state_ = std::make_unique<State>(reader, narrowed(schema, wanted), sorting);
  state_->places = std::move(wanted);
  state_->all_columns = schema.columns.size();
  state_->timing.order_type = schema.order_type;
  if (has_times()) state_->timing.interval = schema.interval;
  state_->has_end_column = schema.end_column.has_value();
}

SequenceReader::~SequenceReader() = default;

const ColumnReading& SequenceReader::id_reading() const {
  return state_->table.plan().id;
}

const std::vector<ColumnReading>& SequenceReader::order_readings() const {
  return state_->table.plan().orders;
}

std::vector<std::string> SequenceReader::order_columns() const {
  return state_->table.plan().schema.order_columns();
}

int64_t SequenceReader::rows() const {
  return state_->table.rows();
}

bool SequenceReader::has_times() const {
  return (order_readings().front().type == ColumnType::timestamp) ==
         (time_type(state_->timing) == ColumnType::timestamp);
}

void SequenceReader::end_sequences() {
  state_->adds_ends = state_->has_end_column;
}

bool SequenceReader::read(EventSequence& sequence) {
  auto& [sorted, table, scan, encoder, places, all_columns, timing, has_end_column, adds_ends, has_ended] =
      *state_;
  if (has_ended) return false;
  if (!scan.next()) {
    has_ended = true;
    encoder.warn(table.name());
    return false;
  }
  const std::vector<Column>& columns = table.plan().schema.columns;
  sequence.id = scan.id();
  sequence.order.clear();
  sequence.events = Events(all_columns, scan.length() + (adds_ends ? 1 : 0));
  sequence.times.clear();
  while (scan.position() < scan.length()) {
    const int64_t first = scan.position();
    const std::span<const Word> rows = scan.read_until(scan.length());
    for (size_t column = 0; column < columns.size(); ++column) {
      float* cells = &sequence.events.column(places[column])[first];
      columns[column].is_real() ? encoder.encode_reals(column, rows, cells, 1)
                                : encoder.encode_ids(column, rows, cells, 1);
    }
    for (size_t start = 0; start < rows.size(); start += table.width()) {
      const Word* row = &rows[start];
      for (size_t index = 0; index < table.plan().orders.size(); ++index)
        sequence.order.push_back(table.order_text(row, index));
      sequence.times.push_back(as_time_type(timing, table.time(row)));
    }
  }
  sequence.holes.clear();
  for (int64_t event = 1; has_interval(timing) && event < scan.length(); ++event) {
    const EventTime last = sequence.times[event - 1];
    if (const int64_t steps = absent_steps(timing, last, sequence.times[event]); steps > 0)
      sequence.holes.push_back({event, steps, last});
  }
  if (adds_ends) state_->add_end(sequence);
  return true;
}

}  // namespace dew
