#include <png.h>

#include <limits>

#include "base/error.h"
#include "io/image/codecs.h"

namespace dew {
namespace {

/// Its errors are thrown through libpng, which keeps all that it allocates in `png_`.
class PngReader {
 public:
  PngReader(std::string_view bytes, const std::string& name)
      : rest_(bytes),
        name_(name),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  Image read() {
    png_set_read_fn(png_, this, take);
    // So that the limit which a user meets is dew's.
    png_set_user_limits(png_, std::numeric_limits<int32_t>::max(), std::numeric_limits<int32_t>::max());
    png_read_info(png_, info_);
    const int64_t width = png_get_image_width(png_, info_);
    const int64_t height = png_get_image_height(png_, info_);
    check_decoded_size(name_, width, height);
    png_set_expand(png_);  // palettes, fewer than 8 bits, and a transparent colour
    png_set_scale_16(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);

    Image image({.height = height, .width = width, .channels = png_get_channels(png_, info_)});
    for (int64_t row = 0; row < passes * height; ++row)
      png_read_row(png_, image.at(0, row % height, 0), nullptr);
    png_read_end(png_, info_);

    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &size, &exif);
    return upright(without_alpha(std::move(image)), {reinterpret_cast<const char*>(exif), size});
  }

 private:
  [[noreturn]] static void fail(png_structp png, png_const_charp cause) {
    throw DataError("{}: is a damaged PNG: {}", static_cast<PngReader*>(png_get_error_ptr(png))->name_,
                    cause);
  }

  static void take(png_structp png, png_bytep bytes, size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (rest.size() < count) fail(png, "it is cut short");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(bytes), count));
  }

  std::string_view rest_;
  const std::string& name_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Image decode_png(std::string_view bytes, const std::string& name) {
  return PngReader(bytes, name).read();
}

}  // namespace dew
