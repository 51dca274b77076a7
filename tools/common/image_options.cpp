#include "common/image_options.h"

#include <algorithm>
#include <charconv>

#include "io/compress/decompression.h"
#include "io/file/atomic.h"
#include "io/file/output.h"
#include "io/image/codecs.h"
#include "io/image/image_array.h"

namespace dew {
namespace {

Levels parse_range(const std::string& range) {
  Levels levels;
  const char* end = range.data() + range.size();
  const auto first = std::from_chars(range.data(), end, levels.black);
  const bool has_comma = first.ec == std::errc() && first.ptr != end && *first.ptr == ',';
  const auto second = std::from_chars(has_comma ? first.ptr + 1 : end, end, levels.white);
  if (second.ec == std::errc() && second.ptr == end && std::isnormal(levels.white - levels.black))
    return levels;
  throw UsageError("--range: '{}' is not two different numbers, such as 0,1", range);
}

}  // namespace

void ImageArguments::add_to(Command command) {
  command
      .option("--fit", fit,
              "How an image of other proportions is made to fit (default: as for a model's data, else crop)")
      .choices({kFitNames.begin(), kFitNames.end()});
  command
      .option("--range", range,
              "The values that are black and white (default: as for a model's data, else found)")
      .value_name("LOW,HIGH");
  command
      .option("--alpha", alpha,
              "What lies under transparency, or ignore (default: as for a model's data, else white)")
      .choices({kAlphaNames.begin(), kAlphaNames.end()});
  command.option("--layout", layout, "An array's axes, such as NCHW, with F for frames (default: found)")
      .value_name("AXES");
}

Framing ImageArguments::framing(int64_t width, int64_t height, Fit usual) const {
  return {width, height, fit ? fit_named(*fit) : usual};
}

ImageOptions ImageArguments::options(const ItemSchema* schema) const {
  ImageOptions options;
  if (schema != nullptr && schema->image) {
    options.framing = framing(schema->image->width, schema->image->height, schema->fit);
    options.framing->resampling = schema->resampling;
    options.scale = {.follows_model = true, .known = schema->range};
    options.alpha = schema->alpha;
  }
  if (range) options.scale.given = parse_range(*range);
  if (alpha) options.alpha = static_cast<Alpha>(std::ranges::find(kAlphaNames, *alpha) - kAlphaNames.begin());
  if (layout) check_layout(options.scale.layout = *layout);
  return options;
}

void check_picture_output(const std::string& path) {
  if (path == "-" && output::is_terminal())
    throw UsageError("a PNG would go to the terminal; name a file with -o");
  if (const std::string extension = inner_extension(path);
      !extension.empty() && extension != ".png" && extension != ".apng")
    throw UsageError("-o: writes a PNG, so end its name in .png, not {}", extension);
}

void write_picture(const std::string& path, const Image& image) {
  path == "-" ? output::write(encode_png(image)) : write_file_atomically(path, encode_png(image));
}

int64_t sheet_columns(int64_t count, const ImageShape& one) {
  if (const int64_t most = kMaxDecodedPixels / (one.frames * (one.height + 2) * (one.width + 2));
      count > most)
    throw UsageError("--count: a sheet holds at most {} of {}", most, one.describe());
  return std::llround(std::ceil(std::sqrt(static_cast<double>(count))));
}

}  // namespace dew
