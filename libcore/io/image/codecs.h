#pragma once

#include <string>
#include <string_view>

#include "io/image/image.h"

// Decoding gives what a viewer shows: 8 bits of grey or colour, upright, and over white where it is
// transparent. Colour profiles are not applied. A fault is a DataError that names `name`.
namespace dew {

constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1a\n";
constexpr std::string_view kJpegSignature = "\xff\xd8\xff";

Image decode_png(std::string_view bytes, const std::string& name);
Image decode_jpeg(std::string_view bytes, const std::string& name);
/// A clip becomes an animated PNG.
std::string encode_png(const Image& image);

/// Undoes the orientation that EXIF data give. They start with their TIFF header, and may be damaged.
Image upright(Image image, std::string_view exif);

}  // namespace dew
