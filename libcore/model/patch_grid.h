#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "io/image/image.h"

namespace dew {

class Settings;

/// How an image or a clip is cut into patches, ordered along x, then y, then time. Patches at the edge are
/// padded with 0.
struct PatchGrid {
  ImageShape image;  // as the model reads it
  int64_t side = 1;
  int64_t frames = 1;
  /// In a published model: what each channel's levels, from 0 to 1, are normalised by. Its patches are
  /// [channels, side, side], as its convolution's weights are.
  std::vector<double> mean, deviation;

  bool is_published() const { return !mean.empty(); }

  /// From a config's `model` section.
  static PatchGrid read(Settings& settings, const ImageShape& stored);

  /// In patches: along x, y and time.
  std::array<int64_t, 3> extent() const {
    return {divide_up(image.width, side), divide_up(image.height, side), divide_up(image.frames, frames)};
  }
  int64_t count() const { return extent()[0] * extent()[1] * extent()[2]; }
  std::array<int64_t, 3> place_of(int64_t patch) const {
    const std::array<int64_t, 3> size = extent();
    return {patch % size[0], patch / size[0] % size[1], patch / (size[0] * size[1])};
  }
  /// Of one patch: [frames, side, side, channels].
  int64_t values() const { return frames * side * side * image.channels; }

  /// [count(), values()]. A published model takes an image of any shape, and stretches it to its own. For
  /// others, the values are in [-1, 1].
  std::vector<float> cut(const Image& whole) const;
  Image join(std::span<const float> patches) const;
};

}  // namespace dew
