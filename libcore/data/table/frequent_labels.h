#pragma once

#include <cstdint>
#include <span>
#include <unordered_set>
#include <vector>

#include "base/function_ref.h"
#include "data/table/sort/sorted_table.h"

namespace dew {

/// Passes all the rows of the training split to a function, in order.
using TrainingScan = FunctionRef<void(FunctionRef<void(std::span<const Word>)>)>;

struct FrequentLabels {
  std::unordered_set<Word> digests;  // of the labels that are kept, in all columns
  std::vector<bool> lost_any;        // by column
};

/// Applies the plan's caps. Of labels that are as common, the first to occur is kept. The counts are exact:
/// where they outgrow the memory, each of several scans counts a range of the digests.
FrequentLabels find_frequent_labels(const SortedTable& table, TrainingScan scan);

}  // namespace dew
