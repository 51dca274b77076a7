#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/random.h"

namespace dew {

/// The tree-structured Parzen estimator (Bergstra et al., 2011), with a joint kernel over all keys. A point
/// is as in Sweep, and `choice_counts` is 0 for a range.
///
/// `ranked` are the points with a result, best first, and `running` those that have none yet. The proposal is
/// near the best of them and far from all others. With too few results, it is drawn uniformly.
std::vector<double> propose_by_tpe(std::span<const int64_t> choice_counts,
                                   std::span<const std::vector<double>> ranked,
                                   std::span<const std::vector<double>> running, const Random& random);

}  // namespace dew
