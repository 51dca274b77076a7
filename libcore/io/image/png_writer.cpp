#include <png.h>
#include <zlib.h>

#include "base/error.h"
#include "io/image/codecs.h"

namespace dew {
namespace {

constexpr uint32_t kFramesPerSecond = 8;
constexpr size_t kChunkOverhead = 12;  // a length, a type and a checksum

std::string still_png(const Image& image, int64_t frame) {
  png_image header{
      .version = PNG_IMAGE_VERSION,
      .width = static_cast<png_uint_32>(image.shape.width),
      .height = static_cast<png_uint_32>(image.shape.height),
      .format = image.shape.channels == 1 ? png_uint_32{PNG_FORMAT_GRAY} : png_uint_32{PNG_FORMAT_RGB}};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string bytes(size, 0);
  if (png_image_write_to_memory(&header, bytes.data(), &size, 0, image.at(frame, 0, 0), 0, nullptr) == 0)
    throw DataError("a PNG of {} cannot be written: {}", image.shape.describe(),
                    static_cast<const char*>(header.message));
  bytes.resize(size);
  return bytes;
}

std::string big_endian_words(std::initializer_list<int64_t> words) {
  std::string bytes;
  for (const int64_t word : words) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(word >> shift);
  }
  return bytes;
}

std::string png_chunk(std::string_view type, std::string_view content) {
  const std::string checked = std::string(type).append(content);
  const auto crc =
      static_cast<int64_t>(crc32_z(0, reinterpret_cast<const Bytef*>(checked.data()), checked.size()));
  return big_endian_words({std::ssize(content)}) + checked + big_endian_words({crc});
}

/// The joined contents of a PNG's chunks of one type.
std::string chunks_in(std::string_view png, std::string_view type) {
  std::string contents;
  for (png.remove_prefix(kPngSignature.size()); !png.empty();) {
    const size_t size = png_get_uint_32(reinterpret_cast<png_const_bytep>(png.data()));
    if (png.substr(4, 4) == type) contents += png.substr(8, size);
    png.remove_prefix(size + kChunkOverhead);
  }
  return contents;
}

}  // namespace

// libpng writes no animation, so each frame's data is taken from a still.
std::string encode_png(const Image& image) {
  const ImageShape& shape = image.shape;
  std::string first = still_png(image, 0);
  if (shape.frames == 1) return first;

  std::string png = std::string(kPngSignature) + png_chunk("IHDR", chunks_in(first, "IHDR")) +
                    png_chunk("acTL", big_endian_words({shape.frames, 0}));
  int64_t sequence = 0;
  for (int64_t frame = 0; frame < shape.frames; ++frame) {
    png += png_chunk(
        "fcTL", big_endian_words({sequence++, shape.width, shape.height, 0, 0, 1 << 16 | kFramesPerSecond}) +
                    std::string(2, 0));
    png +=
        frame == 0
            ? png_chunk("IDAT", chunks_in(first, "IDAT"))
            : png_chunk("fdAT", big_endian_words({sequence++}) + chunks_in(still_png(image, frame), "IDAT"));
  }
  return png + png_chunk("IEND", "");
}

}  // namespace dew
