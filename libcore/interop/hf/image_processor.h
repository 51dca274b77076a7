#pragma once

#include "data/items/item_schema.h"

namespace dew {

constexpr auto kImageProcessorFile = "preprocessor_config.json";

/// What transformers does to a picture before a model sees it.
struct ImageProcessor {
  int64_t size = 0;  // of the square that results
  Fit fit = Fit::stretch;
  Resampling resampling;
  std::vector<double> mean, deviation;  // of each channel's levels, from 0 to 1
};

/// From a folder's preprocessor_config.json. `model_type` gives its class where the file names none. Refuses
/// a step that dew lacks.
ImageProcessor read_image_processor(const Path& folder, std::string_view model_type, int64_t channels);

/// The content of such a file. It crops or stretches, and cannot pad.
Json write_image_processor(const ImageProcessor& processor);

}  // namespace dew
