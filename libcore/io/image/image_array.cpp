#include "io/image/image_array.h"

#include <fmt/ranges.h>

#include <filesystem>

#include "base/console.h"
#include "base/error.h"
#include "io/opened_input.h"

namespace dew {
namespace {

/// With 2 or 4 channels where there is alpha.
ImageShape shape_in(const NumberArray& array, const std::string& name) {
  std::vector<int64_t> sizes = array.shape();
  if (sizes.size() == 3) sizes.push_back(1);
  if (sizes.size() == 4) sizes.insert(sizes.begin() + 1, 1);
  if (sizes.size() != 5 || sizes[4] > 4 || std::ranges::count(sizes, 0) > 0) {
    throw DataError(
        "{}: has the shape [{}], but images are [N, H, W] or [N, H, W, C] and clips [N, frames, H, W, C], "
        "with C from 1 to 4{}",
        name, fmt::join(array.shape(), ", "),
        sizes.size() == 1 ? "; if these are labels, give them with --labels" : "");
  }
  double pixels = 1;
  for (size_t axis = 1; axis < 4; ++axis) pixels *= static_cast<double>(sizes[axis]);
  if (pixels > kMaxDecodedPixels) {
    throw DataError("{}: each item of [{}] is over the limit of {} million pixels; shrink them", name,
                    fmt::join(array.shape(), ", "), kMaxDecodedPixels / 1'000'000);
  }
  return {sizes[1], sizes[2], sizes[3], sizes[4]};
}

/// A stretch at a time, so that memory is taken only for data that are really there.
void scan_item(NumberArray& array, int64_t size, FunctionRef<void(std::span<const double>)> visit) {
  constexpr int64_t kStretch = 1 << 16;
  std::vector<double> values;
  for (; size > 0; size -= kStretch) {
    values.resize(std::min(size, kStretch));
    array.read(values);
    visit(values);
  }
}

Levels levels_found_in(const std::string& path, int64_t size) {
  int64_t ignored = 0;
  NumberArray array(open_binary(path, ignored), path);
  double least = 0;
  double most = 0;
  for (int64_t item = 0; item < array.shape().front(); ++item) {
    scan_item(array, size, [&](std::span<const double> values) {
      for (const double value : values) {
        least = std::min(least, value);
        most = std::max(most, value);
      }
    });
  }
  for (const Levels usual : {Levels{0, 1}, Levels{-1, 1}, Levels{0, 255}}) {
    // Resizing overshoots a little. Standardised values fit within 255 too, but come nowhere near it.
    const double slack = (usual.white - usual.black) / 50;
    if (least < usual.black - slack || most > usual.white + slack ||
        (usual.white > 1 && most < usual.white / 8))
      continue;
    console::note("{}: taking {} as black and {} as white; --range says otherwise", path, usual.black,
                  usual.white);
    return usual;
  }
  throw DataError("{}: its values run from {:g} to {:g}; say which are black and white with --range LOW,HIGH",
                  path, least, most);
}

Levels usual_levels(const NumberArray& array, const std::string& path, const std::string& name,
                    int64_t size) {
  if (array.dtype() == "u1") return {0, 255};
  if (array.dtype() == "u2") return {0, 65535};
  if (array.dtype() == "b1") return {0, 1};
  if (path != "-" && std::filesystem::is_regular_file(path)) return levels_found_in(path, size);
  throw UsageError("{}: is a pipe of {} values; say which are black and white with --range LOW,HIGH", name,
                   array.dtype());
}

}  // namespace

void read_image_array(NumberArray& array, const std::string& path, std::optional<Levels> levels,
                      FunctionRef<void(Image)> visit) {
  const std::string name = path == "-" ? "stdin" : path;
  const ImageShape shape = shape_in(array, name);
  if (array.shape().size() == 3 && (shape.width == 3 || shape.width == 4) && shape.height > 4) {
    console::warn(
        "{}: is read as grey images {} pixels wide; if it is one colour image, save it as [1, H, W, C]", name,
        shape.width);
  }
  const Levels span = levels ? *levels : usual_levels(array, path, name, shape.size());
  const double scale = 255 / (span.white - span.black);
  for (int64_t item = 0; item < array.shape().front(); ++item) {
    Image image;
    image.shape = shape;
    scan_item(array, shape.size(), [&](std::span<const double> values) {
      for (const double value : values) {
        if (!std::isfinite(value)) throw DataError("{}: image {} holds NaN or infinity; mend it", name, item);
        image.bytes.push_back(nearest_byte((value - span.black) * scale));
      }
    });
    visit(without_alpha(std::move(image)));
  }
  array.finish();
}

}  // namespace dew
