#pragma once

#include <vector>

#include "data/table/table_dataset.h"
#include "data/table/views.h"

namespace dew {

/// The training examples of a split. With packing, views that are shorter than the context share examples,
/// and those with no input are left out.
class PackedViews {
 public:
  PackedViews(const TableSplit& split, const ViewLayout& layout, bool packs);

  int64_t count() const { return full_views() + std::ssize(bins_); }
  std::vector<Views::Place> operator[](int64_t example) const;

 private:
  int64_t full_views() const { return views_.count() - std::ssize(full_before_); }

  Views views_;
  std::vector<int64_t> full_before_;       // for each short view, the number of full ones before it
  std::vector<std::vector<size_t>> bins_;  // of indices into views_
};

}  // namespace dew
