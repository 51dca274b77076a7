#include "common/image_options.h"

#include <charconv>

#include "io/atomic.h"
#include "io/decompression.h"
#include "io/image/codecs.h"
#include "io/output.h"

namespace dew {

void ImageArguments::add_to(Command command) {
  command
      .option("--fit", fit,
              "How an image of other proportions is made to fit (default: as for a model's data, else crop)")
      .choices({kFitNames.begin(), kFitNames.end()});
  command.option("--range", range, "The values of an array that are black and white (default: found)")
      .value_name("LOW,HIGH");
}

Framing ImageArguments::framing(int64_t width, int64_t height, Fit usual) const {
  return {width, height, fit ? fit_named(*fit) : usual};
}

std::optional<Levels> ImageArguments::levels() const {
  if (!range) return std::nullopt;
  Levels levels;
  const char* end = range->data() + range->size();
  const auto first = std::from_chars(range->data(), end, levels.black);
  const bool has_comma = first.ec == std::errc() && first.ptr != end && *first.ptr == ',';
  const auto second = std::from_chars(has_comma ? first.ptr + 1 : end, end, levels.white);
  if (second.ec == std::errc() && second.ptr == end && std::isnormal(levels.white - levels.black))
    return levels;
  throw UsageError("--range: '{}' is not two different numbers, such as 0,1", *range);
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
