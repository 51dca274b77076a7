#include "objective/items/item_objective.h"

#include "base/parallel.h"
#include "io/json/settings.h"

namespace dew {

ItemObjective::ItemObjective(Settings& settings, ItemSchema schema) : schema_(std::move(schema)) {
  if (!schema_.image) return;
  flips_ = settings.boolean("flip", false);
  shift_ = settings.integer("shift", 0, 0, std::max(schema_.image->width, schema_.image->height));
}

/// Shifts pad by repeating the edge.
Image ItemObjective::augmented(const Image& image, Random random) const {
  const ImageShape& shape = image.shape;
  const bool mirrors = flips_ && random.below(2, 0) == 1;
  const int64_t across = static_cast<int64_t>(random.below(2 * shift_ + 1, 1)) - shift_;
  const int64_t down = static_cast<int64_t>(random.below(2 * shift_ + 1, 2)) - shift_;
  Image result(shape);
  for (int64_t line = 0; line < shape.frames * shape.height; ++line) {
    const int64_t frame = line / shape.height;
    const int64_t y = line % shape.height;
    const uint8_t* from = image.at(frame, std::clamp<int64_t>(y + down, 0, shape.height - 1), 0);
    for (int64_t x = 0; x < shape.width; ++x) {
      const int64_t column =
          std::clamp<int64_t>((mirrors ? shape.width - 1 - x : x) + across, 0, shape.width - 1);
      std::copy_n(from + column * shape.channels, shape.channels, result.at(frame, y, x));
    }
  }
  return result;
}

Item ItemObjective::read(const Example& example) const {
  Item item = example.split->as<ItemSplit>().read(example.index);
  if (example.noise != 0 && (flips_ || shift_ > 0))
    item.image = augmented(item.image, example.random().fork("augmentation"));
  return item;
}

Tally ImageObjective::fill(Inputs& inputs, std::span<const Example> examples) const {
  std::vector<Tally> tallies(examples.size());
  parallel_for(std::ssize(examples), [&](int64_t slot) {
    tallies[slot] = fill_example(inputs, slot, read(examples[slot]), examples[slot].random());
  });
  Tally total;
  for (const Tally& tally : tallies) total += tally;
  return total;
}

Metrics ItemObjective::metrics(const Evaluation& evaluation) const {
  Metrics all;
  all.add("loss", evaluation.loss());
  all.add_count("targets", evaluation.targets());
  return all;
}

}  // namespace dew
