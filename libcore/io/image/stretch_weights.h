#pragma once

#include <cstdint>
#include <vector>

namespace dew {

/// The matrix [count, size] by which resized() stretches an axis with the default Resampling. Each result is
/// then rounded to a byte, with halves going up.
std::vector<double> stretch_weights(int64_t size, int64_t count);

}  // namespace dew
