#pragma once

#include "data/items/item_writer.h"
#include "data/items/label_files.h"
#include "io/documents/documents.h"

namespace dew {

ItemManifest write_image_dataset(const ImageOptions& images, const LabelOptions& labels,
                                 const ItemDatasetOptions& options);

struct LabelledTextOptions {
  TableOptions input;
  std::string text_column = "text";
  std::string label_column;
  /// Skips rows with no label instead of failing.
  bool skip_bad = false;
};

ItemManifest write_labelled_text_dataset(const LabelledTextOptions& texts, const ItemDatasetOptions& options);

/// A column that is not named is looked for under its usual names.
struct PairOptions {
  TableOptions input;
  std::optional<std::string> anchor, positive, negative;
  bool skip_bad = false;
};

ItemManifest write_pair_dataset(const PairOptions& pairs, const ItemDatasetOptions& options);

/// An item for each question that has an answer. The options must give a tokenizer.
ItemManifest write_decision_dataset(const InputOptions& input, const ItemDatasetOptions& options);

}  // namespace dew
