#include "interop/hf/image_processor.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "interop/foreign_settings.h"

namespace dew {
namespace {

constexpr int64_t kMaxProcessedSide = 4096;
constexpr int64_t kPillowBilinear = 2;
constexpr int64_t kPillowBicubic = 3;

/// A size, given as a number or as an object.
struct ProcessorSize {
  int64_t side = 224;
  bool is_shortest_edge = false;
};

ProcessorSize read_processor_size(Settings& settings, const std::string& key, ProcessorSize size) {
  const Json* given = settings.raw(key);
  if (given == nullptr || !given->is_object())
    return {settings.integer(key, size.side, 1, kMaxProcessedSide), size.is_shortest_edge};
  settings.section(key, [&](Settings& sides) {
    size.is_shortest_edge = sides.has("shortest_edge");
    size.side =
        sides.integer(size.is_shortest_edge ? "shortest_edge" : "height", size.side, 1, kMaxProcessedSide);
    if (sides.has("longest_edge")) sides.refuse("longest_edge", "is not supported");
    if (!size.is_shortest_edge && sides.integer("width", size.side, 1, kMaxProcessedSide) != size.side)
      sides.refuse("width", "differs from the height, and dew's published models read squares");
  });
  return size;
}

/// ViT's processor stretches. BiT's, which DINOv2 has, resizes the shorter side and crops.
bool is_bit_processor(Settings& settings, std::string_view model_type) {
  const char* key = settings.has("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
  const std::string name = settings.text(key).value_or(model_type == "vit" ? "ViT" : "Bit");
  if (!name.starts_with("ViT") && !name.starts_with("Bit"))
    settings.refuse(
        key, fmt::format("is {:.60}, and dew has only ViT's and BiT's image processors", to_line(name)));
  return name.starts_with("Bit");
}

void read_framing(Settings& settings, bool is_bit, ImageProcessor& processor) {
  require_usual(settings, "do_resize", true, "pictures of any size");
  const int64_t filter = settings.integer("resample", is_bit ? kPillowBicubic : kPillowBilinear,
                                          kPillowBilinear, kPillowBicubic);
  processor.resampling.filter = filter == kPillowBilinear ? Filter::bilinear : Filter::bicubic;
  const ProcessorSize size = read_processor_size(settings, "size", {.is_shortest_edge = is_bit});
  const bool crops = is_bit && settings.boolean("do_center_crop", true);
  processor.size = crops ? read_processor_size(settings, "crop_size", {}).side : size.side;
  if (size.is_shortest_edge ? !crops || processor.size > size.side : processor.size != size.side)
    settings.refuse("size", "must be a square that is not cropped, or a shortest edge from which one is");
  if (!size.is_shortest_edge) return;
  processor.fit = Fit::crop;
  processor.resampling.short_side = size.side;
}

void read_levels(Settings& settings, bool is_bit, int64_t channels, ImageProcessor& processor) {
  const auto per_channel = [&](const char* key, std::vector<double> usual, Settings::Interval allowed) {
    usual.resize(channels);
    const Json* given = settings.raw(key);
    return given != nullptr && given->is_number() ? std::vector(channels, settings.number(key, 1, allowed))
                                                  : settings.numbers(key, usual, allowed);
  };
  processor.mean.assign(channels, 0);
  processor.deviation.assign(channels, 1);
  if (settings.boolean("do_normalize", true)) {
    // BiT's defaults are CLIP's.
    processor.mean = per_channel(
        "image_mean", is_bit ? std::vector{0.48145466, 0.4578275, 0.40821073} : std::vector(3, 0.5),
        {.least = -1e3, .most = 1e3});
    processor.deviation = per_channel(
        "image_std", is_bit ? std::vector{0.26862954, 0.26130258, 0.27577711} : std::vector(3, 0.5),
        {.least = 1e-3, .most = 1e3});
  }
  const double white = 255 * (settings.boolean("do_rescale", true)
                                  ? settings.number("rescale_factor", 1 / 255.0, {.least = 1e-4, .most = 1})
                                  : 1);
  if (std::abs(white - 1) < 1e-9) return;
  for (double& mean : processor.mean) mean /= white;
  for (double& deviation : processor.deviation) deviation /= white;
}

}  // namespace

ImageProcessor read_image_processor(const Path& folder, std::string_view model_type, int64_t channels) {
  const Path file = folder / kImageProcessorFile;
  if (!exists(symlink_status(file)))
    throw DataError(
        "{}: has no {}, which says how its pictures are resized and scaled; save the model's image processor "
        "there",
        folder.string(), kImageProcessorFile);
  ImageProcessor processor;
  read_foreign_settings(read_json_file(file), file, [&](Settings& settings) {
    const bool is_bit = is_bit_processor(settings, model_type);
    read_framing(settings, is_bit, processor);
    read_levels(settings, is_bit, channels, processor);
  });
  return processor;
}

Json write_image_processor(const ImageProcessor& processor) {
  const bool crops = processor.fit == Fit::crop;
  const Json square = {{"height", processor.size}, {"width", processor.size}};
  Json config = {
      {"image_processor_type", crops ? "BitImageProcessor" : "ViTImageProcessor"},
      {"do_convert_rgb", processor.mean.size() == 3},
      {"do_resize", true},
      {"size", square},
      {"resample", processor.resampling.filter == Filter::bilinear ? kPillowBilinear : kPillowBicubic},
      {"do_rescale", true},
      {"rescale_factor", 1 / 255.0},
      {"do_normalize", true},
      {"image_mean", processor.mean},
      {"image_std", processor.deviation}};
  if (!crops) return config;
  config["size"] = {{"shortest_edge", std::max(processor.resampling.short_side, processor.size)}};
  config.update({{"do_center_crop", true}, {"crop_size", square}});
  return config;
}

}  // namespace dew
