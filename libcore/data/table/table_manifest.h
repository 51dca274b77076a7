#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "data/store/stored_array.h"
#include "data/table/schema.h"
#include "data/table/window_layout.h"
#include "data/text/manifest.h"
#include "io/file/file.h"
#include "io/json/json.h"

namespace dew {

constexpr const char* kTableKind = "table";

/// A row of the array `windows`.
struct WindowPlace {
  int64_t first_event = 0;
  int64_t pad = 0;
  int64_t position = 0;  // of that event: its order value if an integer, else its index in the sequence
};

/// A row of the array `pieces`: a piece's end offsets in the other arrays.
struct PieceEnd {
  int64_t events = 0;
  int64_t windows = 0;
  int64_t name_bytes = 0;
};

/// A row of the array `holes`. See Hole.
struct StoredHole {
  int64_t event = 0;  // among the split's
  int64_t steps = 0;
  int64_t last = 0;  // a real time as its bits
};

/// The NumPy form of those rows.
constexpr NpyItem kIndexRow{.kind = 'i', .columns = 3};

/// Cuts by position that take the place of ratios. At most one is given.
struct SequenceCuts {
  std::vector<int64_t> hold_out_last;  // how many of each sequence's last events are val, and test
  std::vector<std::string> split_at;  // as written: the times at which val starts, test starts, and test ends

  bool empty() const { return hold_out_last.empty() && split_at.empty(); }
};

/// The manifest.json of a table dataset, as docs/formats.md describes it.
struct TableManifest {
  struct SplitEntry {
    std::string name;
    int64_t stride = 0;
    int64_t events = 0;
    std::vector<int64_t> missing;  // for each column
    std::vector<int64_t> unseen;
    std::optional<StoredArray> ids;    // [events, categorical columns]
    std::optional<StoredArray> reals;  // [events, real columns]
    StoredArray windows;
    StoredArray pieces;
    StoredArray names;                 // the pieces' sequence ids, concatenated
    std::optional<StoredArray> holes;  // where an evenly spaced series has any

    /// With their names.
    std::vector<std::pair<std::string, const StoredArray*>> arrays() const;
    /// Of all its arrays.
    int64_t bytes() const;
  };

  int64_t context = 0;
  int64_t max_target_offset = 1;
  Placement placement = Placement::distribute;
  TableSchema schema;
  Manifest::Splitting splitting;
  SequenceCuts cuts;
  std::vector<Manifest::SourceEntry> sources;  // their documents are rows
  std::vector<SplitEntry> splits;

  int64_t window_length() const { return context + max_target_offset; }
  /// Sixteen hex digits of a hash of the windows' content and layout.
  std::string fingerprint() const;
};

/// The keys that it adds to a manifest's `splitting`.
Json to_json_keys(const SequenceCuts& cuts);

/// The file's text, which ends with its own checksum.
std::string serialize(const TableManifest& manifest);

/// Refuses a folder that is no table dataset, a newer version, and a manifest that is damaged or
/// inconsistent.
TableManifest read_table_manifest(const Path& folder);
/// The same, from what open_manifest() gave.
TableManifest parse_table_manifest(const Json& root, const Path& folder);

}  // namespace dew
