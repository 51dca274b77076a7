#pragma once

#include "data/items/label_files.h"

namespace dew {

/// An image's label comes from `labels`, else from the IDX file beside its own, else from its subfolder.
ItemManifest write_image_dataset(const ImageOptions& images, const LabelOptions& labels,
                                 const ItemDatasetOptions& options);

struct LabelledTextOptions {
  TableOptions input;
  std::string text_column = "text";
  std::string label_column;
  LabelType type = LabelType::found;
  /// Leaves out rows with no label, where they would be an error.
  bool skip_bad = false;
};

ItemManifest write_labelled_text_dataset(const LabelledTextOptions& texts, const ItemDatasetOptions& options);

}  // namespace dew
