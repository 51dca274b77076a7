#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "data/dataset.h"
#include "data/store/array_reader.h"
#include "data/table/events.h"
#include "data/table/schema.h"
#include "data/table/table_manifest.h"
#include "data/table/time_grid.h"

namespace dew {

class TableSplit final : public Split {
 public:
  /// A sequence, or the part of one that a split by position leaves here.
  struct Piece {
    std::string id;
    int64_t first_window = 0;
    int64_t windows = 0;
    int64_t first_event = 0;
    int64_t events = 0;
  };

  using List = std::vector<std::shared_ptr<const TableSplit>>;

  TableSplit(const Path& folder, const TableManifest& manifest, const TableManifest::SplitEntry& entry,
             List earlier = {});

  /// Where sequences were cut by position: the splits that hold their earlier events, oldest first.
  const List& earlier() const { return earlier_; }
  /// The order of sequence ids, which is the same in every split.
  bool is_before(const std::string& first, const std::string& second) const;

  const TableManifest::SplitEntry& entry() const { return entry_; }
  int64_t elements() const override { return entry_.events; }
  int64_t windows() const { return entry_.windows.elements; }
  /// The context plus the largest target offset.
  int64_t window_length() const { return layout_.length; }

  /// Fills `events`, which has the schema's columns and window_length(), and returns the left padding. Throws
  /// on damaged data, so every id is below its column's classes().
  int64_t read(int64_t window, Events& events) const;

  /// Copies `count` stored events from `first` on into `events`, at the offset `at`.
  void read_events(int64_t first, int64_t count, Events& events, int64_t at) const;
  /// The arrays [events, categorical columns] and [events, real columns], where there are such columns.
  const std::optional<ArrayReader>& ids() const { return ids_; }
  const std::optional<ArrayReader>& reals() const { return reals_; }

  /// (window, left padding) for each padded window, ascending.
  std::vector<std::pair<int64_t, int64_t>> padded_windows() const;

  WindowPlace place(int64_t window) const;

  int64_t pieces() const { return entry_.pieces.elements; }
  Piece piece(int64_t index) const { return read_pieces(index, 1).front(); }
  std::vector<Piece> read_pieces(int64_t first, int64_t count) const;
  /// The index of the piece that a window lies in.
  int64_t piece_of(int64_t window) const;

  /// Ascending, by the index among the split's events. One may lie between an earlier split and a piece.
  std::vector<Hole> read_holes() const;

  void verify(Progress& progress) const override;

 private:
  struct Categorical {
    size_t column = 0;
    int64_t classes = 0;
  };

  struct Real {
    size_t column = 0;
    float stored_unit = 1;
  };

  PieceEnd piece_end(int64_t index) const;
  void check_place(int64_t window, const WindowPlace& place) const;
  void check_id(uint32_t id, const Categorical& column, int64_t event) const;
  template <class Id>
  void read_ids(int64_t first, int64_t count, Events& events, int64_t at) const;
  void read_reals(int64_t first, int64_t count, Events& events, int64_t at) const;
  template <class Id>
  void verify_ids(Progress& progress) const;
  void verify_index(Progress& progress) const;

  TableManifest::SplitEntry entry_;
  WindowLayout layout_;
  std::vector<Categorical> categorical_;
  std::vector<Real> real_columns_;
  List earlier_;
  bool has_integer_ids_;
  bool has_real_times_;
  std::optional<ArrayReader> ids_;
  std::optional<ArrayReader> reals_;
  std::optional<ArrayReader> holes_;
  ArrayReader windows_;
  ArrayReader pieces_;
  ArrayReader names_;
};

class TableDataset final : public Dataset {
 public:
  explicit TableDataset(const Path& folder) : TableDataset(folder, read_table_manifest(folder)) {}
  TableDataset(const Path& folder, TableManifest manifest);

  const TableManifest& manifest() const { return manifest_; }
  const Codec& codec() const override { return codec_; }
  const TableSchema& schema() const { return manifest_.schema; }
  std::string fingerprint() const override { return manifest_.fingerprint(); }
  const TableSplit& split(std::string_view name) const override {
    return Dataset::split(name).as<TableSplit>();
  }
  auto splits() const { return splits_as<TableSplit>(); }

 private:
  TableManifest manifest_;
  Codec codec_;
};

}  // namespace dew
