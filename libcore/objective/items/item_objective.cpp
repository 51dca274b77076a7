#include "objective/items/item_objective.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/parallel.h"
#include "graph/logits.h"
#include "io/json/settings.h"
#include "objective/items/diffusion.h"
#include "objective/items/jepa.h"
#include "objective/items/supervised.h"

namespace dew {
namespace {

template <class Kind>
std::unique_ptr<ItemObjective> read_kind(Settings& settings, const ModelConfig& model,
                                         const ItemSchema& schema) {
  return std::make_unique<Kind>(settings, model, schema);
}

}  // namespace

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

Tally ItemObjective::fill(Inputs& inputs, std::span<const Example> examples) const {
  std::vector<Tally> tallies(examples.size());
  parallel_for(std::ssize(examples), [&](int64_t slot) {
    const Example& example = examples[slot];
    Item item = example.split->as<ItemSplit>().read(example.index);
    if (example.noise != 0 && (flips_ || shift_ > 0))
      item.image = augmented(item.image, example.random().fork("augmentation"));
    tallies[slot] = fill_example(inputs, slot, item, example.random());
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

int64_t ItemObjective::inference_batch() const {
  constexpr int64_t kDefaultRows = 2048;
  return std::max<int64_t>(1, kDefaultRows / tokens_per_example());
}

ItemPasses::ItemPasses(const ItemObjective& objective, Weights& weights, const layers::Linear* head)
    : objective_(objective) {
  Builder graph(weights.layout(), weights.options(objective.inference_batch()));
  const Tensor features = objective.build_features(graph);
  if (!features)
    throw UsageError("this model draws images, and makes no vectors of them; dew-sample generate takes it");
  width_ = head != nullptr ? head->weight().shape.rows : features.cols;
  const Tensor result =
      graph.output(head != nullptr ? layers::logits(graph, "logits", features, head->head(graph))
                                   : layers::cast(graph, features, DType::f32));
  stage_ = std::make_unique<Stage>(graph.finish(), result, weights.memory());
}

std::vector<float> ItemPasses::run(std::span<const Item> items) {
  parallel_for(std::ssize(items),
               [&](int64_t slot) { objective_.fill_features(stage_->inputs, slot, items[slot]); });
  return stage_->run(std::ssize(items), width_);
}

DataShape data_shape(const ItemSchema& schema, int64_t context) {
  if (schema.image) return {.image = schema.image};
  return {.vocab_size = schema.tokenizer.value().vocab_size(), .context = context};
}

std::unique_ptr<ItemObjective> read_item_objective(Settings& settings, const ModelConfig& model,
                                                   const ItemSchema& schema) {
  if (!schema.image && settings.has("kind") && *settings.raw("kind") != "supervised")
    settings.refuse("kind", "must be supervised for labelled text");
  using Reader = decltype(&read_kind<SupervisedObjective>);
  const auto read =
      settings.choice<Reader>("kind", schema.label == LabelKind::none ? "diffusion" : "supervised",
                              {{"supervised", read_kind<SupervisedObjective>},
                               {"diffusion", read_kind<DiffusionObjective>},
                               {"jepa", read_kind<JepaObjective>}});
  return read(settings, model, schema);
}

}  // namespace dew
