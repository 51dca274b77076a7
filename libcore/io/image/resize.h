#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "io/image/image.h"

namespace dew {

/// How an image with another aspect ratio is fitted.
enum class Fit : uint8_t {
  crop,  // centre crop
  pad,   // letterbox, on black
  stretch,
};

constexpr std::array<const char*, 3> kFitNames = {"crop", "pad", "stretch"};

Fit fit_named(std::string_view name);

enum class Filter : uint8_t { bicubic, bilinear };

constexpr std::array<const char*, 2> kFilterNames = {"bicubic", "bilinear"};

/// A published model's resizing, which gives the bytes that Pillow gives.
struct Resampling {
  Filter filter = Filter::bicubic;
  /// For a crop: the whole image is first resized so that its shorter side has this length. 0 for the least
  /// that covers the crop.
  int64_t short_side = 0;

  bool operator==(const Resampling&) const = default;
};

struct Framing {
  int64_t width = 0;
  int64_t height = 0;
  Fit fit = Fit::crop;
  std::optional<Resampling> resampling;
};

/// Bicubic unless the framing says otherwise, with antialiasing when downscaling.
Image resized(Image image, const Framing& framing);

}  // namespace dew
