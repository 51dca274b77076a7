#pragma once

#include "backend/ops/panels.h"
#include "base/rounding.h"

namespace dew {

/// pack() for u4x2, on the rows [begin, end), which start at a panel.
void pack_q4(const Tensor& matrix, int64_t begin, int64_t end, const op::Panels& panels, Rounding rounding);

}  // namespace dew
