#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/store/array_writer.h"
#include "data/table/event_encoder.h"
#include "data/table/table_manifest.h"
#include "data/table/table_scan.h"

namespace dew {

/// Streams the events of one split, and the index of its windows, into their arrays.
class TableSplitWriter {
 public:
  struct Layout {
    std::string name;
    int64_t stride = 0;
    int64_t shard_bytes = kShardBytes;
  };

  /// `folder`, `table` and `manifest`, which gives the schema and the windows' shape, must outlive it.
  TableSplitWriter(const AtomicFolder& folder, const SortedTable& table, const TableManifest& manifest,
                   const Layout& layout);

  /// Adds the rows of the scan's sequence from its position up to `end`, which is greater. Where that is
  /// the sequence's length, its end event follows if the schema has one.
  void add_piece(TableScan& scan, int64_t end);

  /// Warns of unseen labels and missing values.
  TableManifest::SplitEntry finish();

 private:
  void add_events(std::span<const Word> rows);
  /// `event` is the index of the first row, and `last` the time before it in its sequence.
  void add_holes(std::span<const Word> rows, int64_t event, std::optional<EventTime> last);
  void add_end_event();
  template <class EncodeIds, class EncodeReals>
  void append(size_t rows, const EncodeIds& ids, const EncodeReals& reals);

  const AtomicFolder& folder_;
  const SortedTable& table_;
  const TableManifest& manifest_;
  std::string name_;
  WindowLayout layout_;
  EventEncoder encoder_;
  std::vector<size_t> categorical_columns_;
  std::vector<size_t> real_columns_;
  bool has_wide_ids_ = false;
  std::optional<ArrayWriter> ids_;
  std::optional<ArrayWriter> reals_;
  ArrayWriter windows_;
  ArrayWriter pieces_;
  ArrayWriter names_;
  ArrayWriter::Layout holes_layout_;
  std::optional<ArrayWriter> holes_;  // from the first hole on
  PieceEnd written_;
  std::vector<uint16_t> narrow_ids_;
  std::vector<uint32_t> wide_ids_;
  std::vector<float> values_;
};

}  // namespace dew
