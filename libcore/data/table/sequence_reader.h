#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/table/event_time.h"
#include "data/table/events.h"
#include "data/table/schema.h"
#include "data/table/sort/sort_options.h"
#include "data/table/time_grid.h"
#include "io/table/options.h"
#include "io/table/values.h"

namespace dew {

/// All the rows of one id, in order.
struct EventSequence {
  std::string id;                  // an integer in its shortest form
  std::vector<std::string> order;  // [events, order columns], in their shortest form or ISO 8601
  Events events;
  std::vector<EventTime> times;  // [events], as the schema's time_type() holds them
  std::vector<Hole> holes;

  std::span<const std::string> order_of(int64_t event) const {
    const size_t columns = order.size() / events.length();
    return std::span(order).subspan(event * columns, columns);
  }
};

/// Reads a raw table with a schema's columns, labels and scales. Sequences come in the order of their ids.
class SequenceReader {
 public:
  /// Reads and sorts the whole table, spilling to TMPDIR if needed. Throws if it has no rows. Only the
  /// `wanted` columns (indices in the schema) are read; the others' cells are 0.
  SequenceReader(const TableSchema& schema, std::vector<size_t> wanted, TableOptions options,
                 const SortOptions& sorting = {});
  ~SequenceReader();
  SequenceReader(const SequenceReader&) = delete;
  SequenceReader& operator=(const SequenceReader&) = delete;

  /// How this table's ids (integer or text) and order values (integer, real or timestamp) were read.
  const ColumnReading& id_reading() const;
  const std::vector<ColumnReading>& order_readings() const;
  std::vector<std::string> order_columns() const;
  int64_t rows() const;
  /// False if the order column holds times where the schema's held numbers, or the reverse. The sequences'
  /// `times` then mean nothing to the schema. That is an error if a wanted column is derived from them.
  bool has_times() const;

  /// From now on each sequence ends with its end event, if the schema has an end column. That event repeats
  /// the order values and the time of the one before.
  void end_sequences();

  /// Replaces `sequence` with the next one, and returns false once none is left. It then warns of
  /// the unseen labels and missing values that it met.
  bool read(EventSequence& sequence);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dew
