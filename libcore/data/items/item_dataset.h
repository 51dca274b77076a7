#pragma once

#include <mutex>

#include "base/world.h"
#include "data/dataset.h"
#include "data/items/item_manifest.h"
#include "data/store/array_reader.h"

namespace dew {

class ItemSplit final : public Split {
 public:
  /// The schema must outlive it.
  ItemSplit(const Path& folder, const ItemSchema& schema, const ItemManifest::SplitEntry& entry);

  int64_t count() const { return count_; }
  int64_t elements() const override { return bytes(); }
  /// Throws on damaged data, so every id and class is valid for the schema.
  Item read(int64_t index) const;
  /// Without its image.
  Item read_texts(int64_t index) const;
  /// The most tokens, over all its texts, and the most texts that any item has.
  struct Largest {
    int64_t tokens = 0;
    int64_t texts = 1;
  };
  Largest largest() const;
  /// Of every item, where each has one.
  std::vector<uint32_t> classes() const;
  void verify(Progress& progress) const override;

 private:
  template <class Value>
  Value value_at(const char* array, int64_t index) const;
  void require(bool holds, const char* array, int64_t index) const;
  /// The part of `array` that entry `index` of `ends` closes.
  Range range_in(const char* array, const char* ends, int64_t index, int64_t most) const;
  /// Where the first of these entries begins, and where each ends.
  std::vector<int64_t> bounds_in(const char* ends, Range entries) const;
  void measure(Range items) const;
  Range texts_of(int64_t index) const;
  std::vector<TokenId> read_ids(int64_t text) const;
  void read_more_texts(int64_t index, Item& item) const;
  void read_labels(int64_t index, Item& item) const;

  const ItemSchema& schema_;
  int64_t count_;
  std::map<std::string, ArrayReader> arrays_;
  mutable std::once_flag is_measured_;
  mutable Largest largest_;
};

class ItemDataset final : public Dataset {
 public:
  explicit ItemDataset(const Path& folder);

  const ItemManifest& manifest() const { return manifest_; }
  const Codec& codec() const override { return codec_; }
  std::string fingerprint() const override { return manifest_.fingerprint(); }
  const ItemSplit& split(std::string_view name) const override {
    return Dataset::split(name).as<ItemSplit>();
  }

 private:
  ItemManifest manifest_;
  Codec codec_;
};

}  // namespace dew
