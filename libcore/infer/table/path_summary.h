#pragma once

#include <span>
#include <vector>

#include "infer/table/prediction.h"

namespace dew {

/// One prediction for each step of the paths from one sequence, which come by path and step. It has the most
/// common label, the median real and time, and the quantiles, all among the paths that have not ended. It
/// ends once most paths have.
std::vector<Prediction> summarize_paths(std::span<const Prediction> paths, const TableSchema& schema,
                                        const PredictionLayout& layout, std::span<const double> quantiles);

}  // namespace dew
