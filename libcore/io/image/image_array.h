#pragma once

#include <optional>

#include "base/function_ref.h"
#include "io/image/image.h"
#include "io/number_array.h"

namespace dew {

/// The values of an array that stand for black and for white.
struct Levels {
  double black = 0;
  double white = 255;
};

/// Visits each image of [N, H, W] or [N, H, W, C], or each clip of [N, frames, H, W, C]. Without `levels`,
/// unsigned bytes, 16-bit words and booleans span their type, and any other file is read twice to find them.
void read_image_array(NumberArray& array, const std::string& path, std::optional<Levels> levels,
                      FunctionRef<void(Image)> visit);

}  // namespace dew
