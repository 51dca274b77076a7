#pragma once

#include "common/command.h"
#include "io/image/image_reader.h"

namespace dew {

/// The options --fit and --range of a command that reads images.
struct ImageArguments {
  std::optional<std::string> fit;
  std::optional<std::string> range;

  /// This object must outlive the parse.
  void add_to(Command command);
  /// After the parse.
  Framing framing(int64_t width, int64_t height, Fit usual = Fit::crop) const;
  std::optional<Levels> levels() const;
};

/// Writes a PNG to a file, or to stdout for "-". check_picture_output() refuses what that could not take.
void check_picture_output(const std::string& path);
void write_picture(const std::string& path, const Image& image);
/// Of a sheet that is about square. Refuses one that would be too large.
int64_t sheet_columns(int64_t count, const ImageShape& one);

}  // namespace dew
