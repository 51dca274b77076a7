#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/table/sort/sortable.h"

namespace dew {

/// Sorts many short arrays. A comparison sort would spend its time on mispredicted branches, so this first
/// deals the words into buckets by value, which leaves evenly spread ones nothing to compare.
class WordSorter {
 public:
  void sort(std::span<Word> words);

 private:
  std::vector<Word> copy_;
  std::vector<uint32_t> places_;
};

}  // namespace dew
