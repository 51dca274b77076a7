#include "model/patch_grid.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "io/image/resize.h"
#include "io/json/settings.h"

namespace dew {
namespace {

constexpr int64_t kDefaultPatchesInFrame = 64;
constexpr int64_t kMaxPatchValues = 1 << 17;

/// Calls `visit(in_patches, in_image, count)` for each run of values that is contiguous in both.
template <class Visit>
void for_patch_lines(const PatchGrid& grid, const Visit& visit) {
  const ImageShape& image = grid.image;
  const int64_t lines = grid.frames * grid.side;
  for (int64_t patch = 0; patch < grid.count(); ++patch) {
    const std::array<int64_t, 3> place = grid.place_of(patch);
    const int64_t x = place[0] * grid.side;
    for (int64_t line = 0; line < lines; ++line) {
      const int64_t y = place[1] * grid.side + line % grid.side;
      const int64_t frame = place[2] * grid.frames + line / grid.side;
      if (y >= image.height || frame >= image.frames) continue;
      visit((patch * lines + line) * grid.side * image.channels, image.place_of(frame, y, x),
            std::min(grid.side, image.width - x) * image.channels);
    }
  }
}

void read_published_input(Settings& settings, PatchGrid& grid) {
  constexpr int64_t kMaxSize = 2048;
  if (grid.image.frames > 1) settings.refuse("image_size", "is for pictures, and the data has clips");
  const Json* given = settings.raw("pixel_mean");
  const std::vector<double> halves(given != nullptr && given->size() == 1 ? 1 : 3, 0.5);
  grid.mean = settings.numbers("pixel_mean", halves, {.least = -1e6, .most = 1e6});
  grid.deviation = settings.numbers("pixel_std", halves, {.least = 1e-6, .most = 1e6});
  const int64_t size = settings.integer("image_size", 1, 1, kMaxSize);
  grid.image = {.height = size, .width = size, .channels = std::ssize(halves)};
}

std::vector<float> cut_as_published(const PatchGrid& grid, const Image& stored) {
  const ImageShape& shape = grid.image;
  const Image whole =
      with_channels(resized(stored, {shape.width, shape.height, Fit::stretch, Resampling{}}), shape.channels);
  std::vector<float> patches;
  patches.reserve(grid.count() * grid.values());
  for (int64_t patch = 0; patch < grid.count(); ++patch) {
    const std::array<int64_t, 3> place = grid.place_of(patch);
    for (int64_t channel = 0; channel < shape.channels; ++channel) {
      for (int64_t y = 0; y < grid.side; ++y) {
        const uint8_t* line = whole.at(0, place[1] * grid.side + y, place[0] * grid.side) + channel;
        for (int64_t x = 0; x < grid.side; ++x)
          patches.push_back(static_cast<float>((line[x * shape.channels] / 255.0 - grid.mean[channel]) /
                                               grid.deviation[channel]));
      }
    }
  }
  return patches;
}

}  // namespace

PatchGrid PatchGrid::read(Settings& settings, const ImageShape& stored) {
  PatchGrid grid{.image = stored};
  if (settings.has("image_size")) read_published_input(settings, grid);
  const ImageShape& image = grid.image;
  while (grid.extent()[0] * grid.extent()[1] > kDefaultPatchesInFrame && grid.side < 128) grid.side *= 2;
  grid.side = settings.integer("patch", grid.side, 1, std::max(image.width, image.height));
  grid.frames = settings.integer("patch_frames", std::min<int64_t>(image.frames, 2), 1, image.frames);
  if (static_cast<double>(grid.side * grid.side) * static_cast<double>(grid.frames * image.channels) >
      kMaxPatchValues)
    settings.refuse("patch",
                    fmt::format("({}) makes patches of more than {} values", grid.side, kMaxPatchValues));
  if (grid.is_published() && image.width % grid.side != 0)
    settings.refuse("image_size",
                    fmt::format("({}) must be a multiple of model.patch ({})", image.width, grid.side));
  return grid;
}

std::vector<float> PatchGrid::cut(const Image& whole) const {
  if (is_published()) return cut_as_published(*this, whole);
  std::vector<float> patches(count() * values());
  for_patch_lines(*this, [&](int64_t in_patches, int64_t in_image, int64_t size) {
    std::transform(&whole.bytes[in_image], &whole.bytes[in_image] + size, &patches[in_patches], pixel_of);
  });
  return patches;
}

Image PatchGrid::join(std::span<const float> patches) const {
  Image whole(image);
  for_patch_lines(*this, [&](int64_t in_patches, int64_t in_image, int64_t size) {
    std::transform(&patches[in_patches], &patches[in_patches] + size, &whole.bytes[in_image], byte_of);
  });
  return whole;
}

}  // namespace dew
