#pragma once

#include <array>
#include <set>

#include "data/items/item_manifest.h"
#include "data/items/item_splits.h"
#include "data/items/label_set.h"
#include "data/splits/splitting.h"
#include "data/store/dataset_folder.h"
#include "data/store/spool.h"

namespace dew {

struct ItemDatasetOptions {
  std::string output;
  std::vector<std::string> val_paths;
  std::vector<std::string> test_paths;
  /// By split, the files in its folders to exclude.
  std::array<std::set<std::string>, kSplitNames.size()> left_out;
  Ratios ratios{"0.9,0.1"};
  SplitBy split_by = SplitBy::document;
  uint64_t seed = 0;

  /// If unset, one is trained on the texts.
  std::optional<Tokenizer> tokenizer;
  /// The maximum ids of a text. With 0, captions are not truncated.
  int64_t context = 0;
  bool add_bos = false;
  TextKind texts = TextKind::single;
  LabelType label_type = LabelType::inferred;
  /// The class names in order. A label may also be an index into them.
  std::vector<std::string> classes;
  /// If unset, 3 if any image has colour.
  std::optional<int64_t> channels;
  /// --like: overrides the options from `tokenizer` on, and the scale of a numeric label.
  std::optional<ItemSchema> like;

  bool has_split_inputs() const { return !val_paths.empty() || !test_paths.empty(); }
};

/// Writes a dataset in bounded memory. Items are spooled to disk, since the splits, classes and channels are
/// known only after the last.
class ItemWriter {
 public:
  /// The options must outlive it.
  explicit ItemWriter(const ItemDatasetOptions& options);

  /// `split` is used only for inputs that are already split. `image` may be empty. `name` is for errors.
  /// Every item must have the same fields and size as the first.
  void add(size_t split, const Image& image, const Annotation& annotation, const std::string& name,
           bool is_in_array = false);
  /// `manifest` must have the sources, the number skipped, and its images' preprocessing.
  ItemManifest finish(ItemManifest manifest);

 private:
  void require_like_first(const Image& image, const Annotation& annotation, const std::string& name);
  void resolve_classes(ItemSchema& schema);
  Manifest::Splitting resolve_splitting();
  void fit_label_scale(ItemSchema& schema) const;
  Tokenizer learn_tokenizer();
  void resolve_schema(ItemSchema& schema);
  /// And how many of its texts were cut.
  std::pair<Item, int64_t> encode(const PendingItem& waiting, std::string_view text, std::string_view extras,
                                  const ItemSchema& schema) const;
  void write_arrays(ItemManifest& manifest);

  const ItemDatasetOptions& options_;
  DatasetFolder folder_;
  Spool pixels_;
  Spool texts_;
  std::vector<PendingItem> items_;
  LabelSet labels_;
  std::vector<uint32_t> class_places_;  // by provisional index
  // Of the first item.
  std::string first_name_;
  ImageShape shape_;
  Annotation first_;
};

}  // namespace dew
