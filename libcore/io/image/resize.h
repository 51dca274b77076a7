#pragma once

#include <array>
#include <string_view>

#include "io/image/image.h"

namespace dew {

/// What becomes of an image whose proportions are not the wanted ones.
enum class Fit : uint8_t {
  crop,  // its middle fills the frame
  pad,   // all of it lies in the middle, on black
  stretch,
};

constexpr std::array<const char*, 3> kFitNames = {"crop", "pad", "stretch"};

Fit fit_named(std::string_view name);

struct Framing {
  int64_t width = 0;
  int64_t height = 0;
  Fit fit = Fit::crop;
};

/// Bicubic, and averaging over all that a pixel covers where the image shrinks.
Image resized(Image image, const Framing& framing);

}  // namespace dew
