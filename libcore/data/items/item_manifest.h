#pragma once

#include <map>

#include "data/items/item_schema.h"
#include "data/text/manifest.h"

namespace dew {

constexpr const char* kImagesKind = "images";
constexpr const char* kLabelledTextKind = "labelled-text";
constexpr const char* kPairsKind = "pairs";
constexpr const char* kDecisionsKind = "decisions";

bool is_item_kind(const Json& kind);

/// The manifest.json of a dataset of items, as docs/formats.md describes it.
struct ItemManifest {
  struct SplitEntry {
    std::string name;
    int64_t items = 0;
    /// Those of array_forms().
    std::map<std::string, StoredArray> arrays;

    int64_t bytes() const;
  };

  ItemSchema schema;
  std::optional<Manifest::TokenizerEntry> tokenizer;
  Manifest::Splitting splitting;
  std::vector<Manifest::SourceEntry> sources;
  std::vector<SplitEntry> splits;
  int64_t skipped = 0;
  int64_t texts_cut = 0;

  const char* kind() const;
  /// Sixteen hex digits of a hash of the items and the schema.
  std::string fingerprint() const;
};

struct ArrayForm {
  int64_t number_bytes = 0;
  NpyItem element;
  bool is_per_item = true;  // or else items have any number of its elements
};

/// By name, the arrays that each split has.
std::map<std::string, ArrayForm> array_forms(const ItemSchema& schema);

/// The file's text, which ends with its own checksum.
std::string serialize(const ItemManifest& manifest);
/// Refuses a folder that is no dataset of items, and a manifest or a tokenizer that is damaged.
ItemManifest read_item_manifest(const Path& folder);

}  // namespace dew
