#pragma once

#include "base/random.h"
#include "io/array/npy.h"
#include "io/image/codecs.h"
#include "tools/rank_workshop.h"

namespace dew::test {

/// A folder with `photos`, in which each class is a bright bar on dim noise, and a config that learns them in
/// seconds.
class ImageWorkshop : public RankWorkshop {
 public:
  static constexpr std::array kBars = {"left", "right", "top"};

  ImageWorkshop() {
    for (int index = 0; index < 90; ++index) {
      std::filesystem::create_directories(*this / "photos" / kBars.at(index % 3));
      write(photo(index), encode_png(bar(index)));
    }
    write("config.json", R"({
      "model": {"layers": 1, "width": 32, "heads": 2, "ffn_width": 48, "patch": 4},
      "train": {"steps": 60, "batch": 12, "micro_batch": 5, "log_every": 1, "precision": "fp32"},
      "eval": {"every": 30},
      "checkpoint": {"every": 25, "keep_last": 9}
    })");
    must_run("dew-window images photos -o data --ratios 0.8,0.2");
  }

  static std::string photo(int index) { return fmt::format("photos/{}/{}.png", kBars.at(index % 3), index); }

  static Image bar(int index, int64_t frames = 1) {
    Image image({frames, 8, 8, 1});
    for (int64_t at = 0; at < image.shape.size(); ++at) {
      const std::array is_lit = {at % 8 < 2, at % 8 > 5, at % 64 < 16};
      image.bytes[at] = static_cast<uint8_t>((is_lit.at(index % 3) ? 215 : 0) + Random(index).below(40, at));
    }
    return image;
  }

  void write_clips(const std::string& name, int count, int64_t frames) const {
    std::string bytes = npy_header("|u1", std::array<int64_t, 5>{count, frames, 8, 8, 1});
    for (int index = 0; index < count; ++index) {
      const Image clip = bar(index, frames);
      bytes += bytes_of(std::span(clip.bytes));
    }
    write(name, bytes);
  }

  Json info(const std::string& folder) const {
    return parse_json(must_run("dew-window info --json " + folder), "info");
  }
  Json validation(const std::string& folder) const { return experiment(folder)["final_metrics"]["val"]; }
  ImageShape shape_of(const std::string& png) const { return decode_png(read(png), png).shape; }
};

}  // namespace dew::test
