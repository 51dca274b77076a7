#include "io/image/resize.h"

#include <numeric>

#include "io/image/stretch_weights.h"

namespace dew {
namespace {

/// Keys's kernel with a = -1/2.
double cubic(double distance) {
  const double x = std::abs(distance);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/// The filter weights of one output pixel, over consecutive input pixels.
struct Taps {
  int64_t first = 0;
  std::vector<double> weights;
  double offset = 0;  // breaks ties
};

/// New pixel i covers the old ones from `start + (skipped + i) * step` to the next.
struct Axis {
  double start = 0;
  double step = 1;
  int64_t count = 0;
  int64_t skipped = 0;

  /// The middle `span` of `size` old pixels.
  static Axis middle(int64_t size, double span, int64_t count) {
    return {(static_cast<double>(size) - span) / 2, span / static_cast<double>(count), count};
  }
  /// The middle `count` of `whole` new pixels, which together cover all the old ones.
  static Axis cropped(int64_t size, int64_t whole, int64_t count) {
    return {0, static_cast<double>(size) / static_cast<double>(whole), count, (whole - count) / 2};
  }
};

std::vector<Taps> taps_for(int64_t size, const Axis& axis, const std::optional<Resampling>& resampling) {
  const bool is_linear = resampling && resampling->filter == Filter::bilinear;
  const double spread = std::max(axis.step, 1.0);
  const double reach = is_linear ? spread : 2 * spread;
  std::vector<Taps> all(axis.count);
  for (int64_t index = 0; index < axis.count; ++index) {
    const double centre = axis.start + (static_cast<double>(axis.skipped + index) + 0.5) * axis.step;
    Taps& taps = all[index];
    taps.first = std::max<int64_t>(std::llround(centre - reach), 0);
    for (int64_t old = taps.first; old < std::min<int64_t>(std::llround(centre + reach), size); ++old) {
      const double distance = (static_cast<double>(old) + 0.5 - centre) / spread;
      taps.weights.push_back(is_linear ? std::max(1 - std::abs(distance), 0.0) : cubic(distance));
    }
    const double total = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0);
    for (double& weight : taps.weights) weight /= total;
    if (!resampling) continue;
    // Pillow's weights have 22 bits after the point, and it rounds halves up.
    for (double& weight : taps.weights) weight = std::round(weight * 0x1p22) * 0x1p-22;
    taps.offset = 0x1p-23;
  }
  return all;
}

/// Resamples the middle axis of [any, size, stride].
std::vector<uint8_t> resampled(std::span<const uint8_t> old, int64_t size, int64_t stride,
                               const std::vector<Taps>& all) {
  std::vector<uint8_t> result;
  result.reserve(old.size() / size * all.size());
  for (; !old.empty(); old = old.subspan(size * stride)) {
    for (const Taps& taps : all) {
      for (int64_t offset = 0; offset < stride; ++offset) {
        double level = taps.offset;
        for (int64_t tap = 0; tap < std::ssize(taps.weights); ++tap)
          level += taps.weights[tap] * old[(taps.first + tap) * stride + offset];
        result.push_back(nearest_byte(level));
      }
    }
  }
  return result;
}

Image rescaled(Image image, const Axis& across, const Axis& down,
               const std::optional<Resampling>& resampling) {
  ImageShape& shape = image.shape;
  const auto scale_rows = [&] {
    image.bytes =
        resampled(image.bytes, shape.width, shape.channels, taps_for(shape.width, across, resampling));
    shape.width = across.count;
  };
  // A tall, narrow image is cropped before it is widened, to bound memory.
  const bool rows_first = across.count * shape.height <= kMaxDecodedPixels;
  if (rows_first) scale_rows();
  image.bytes =
      resampled(image.bytes, shape.height, shape.row_size(), taps_for(shape.height, down, resampling));
  shape.height = down.count;
  if (!rows_first) scale_rows();
  return image;
}

Image stretched(Image image, int64_t width, int64_t height, const std::optional<Resampling>& resampling) {
  const ImageShape old = image.shape;
  return rescaled(std::move(image), Axis::cropped(old.width, width, width),
                  Axis::cropped(old.height, height, height), resampling);
}

/// As transformers does it: the whole image is resized, with its longer side rounded down, and then cut.
Image resized_and_cropped(Image image, const Framing& framing, const Resampling& resampling) {
  const ImageShape old = image.shape;
  const int64_t side = std::max({resampling.short_side, framing.width, framing.height});
  const int64_t shorter = std::min(old.width, old.height);
  return rescaled(std::move(image), Axis::cropped(old.width, side * old.width / shorter, framing.width),
                  Axis::cropped(old.height, side * old.height / shorter, framing.height), resampling);
}

}  // namespace

std::vector<double> stretch_weights(int64_t size, int64_t count) {
  std::vector<double> matrix(count * size);
  for (int64_t row = 0; const Taps& taps : taps_for(size, Axis::cropped(size, count, count), Resampling{}))
    std::ranges::copy(taps.weights, &matrix[row++ * size + taps.first]);
  return matrix;
}

Fit fit_named(std::string_view name) {
  return static_cast<Fit>(std::ranges::find(kFitNames, name) - kFitNames.begin());
}

Image resized(Image image, const Framing& framing) {
  const ImageShape old = image.shape;
  if (framing.fit == Fit::crop && framing.resampling)
    return resized_and_cropped(std::move(image), framing, *framing.resampling);
  if (old.width == framing.width && old.height == framing.height) return image;
  if (framing.fit == Fit::stretch)
    return stretched(std::move(image), framing.width, framing.height, framing.resampling);

  const auto source_width = static_cast<double>(old.width);
  const auto source_height = static_cast<double>(old.height);
  const auto width = static_cast<double>(framing.width);
  const auto height = static_cast<double>(framing.height);
  if (framing.fit == Fit::crop) {
    const double step = std::min(source_width / width, source_height / height);
    return rescaled(std::move(image), Axis::middle(old.width, step * width, framing.width),
                    Axis::middle(old.height, step * height, framing.height), std::nullopt);
  }
  const double step = std::max(source_width / width, source_height / height);
  const Image inner = stretched(std::move(image), std::max<int64_t>(std::llround(source_width / step), 1),
                                std::max<int64_t>(std::llround(source_height / step), 1), framing.resampling);
  Image whole({old.frames, framing.height, framing.width, old.channels});
  paste(inner, whole, (framing.width - inner.shape.width) / 2, (framing.height - inner.shape.height) / 2);
  return whole;
}

}  // namespace dew
