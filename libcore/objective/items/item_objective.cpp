#include "objective/items/item_objective.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/parallel.h"
#include "io/json/settings.h"
#include "objective/items/contrastive.h"
#include "objective/items/decision.h"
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

/// Empty if an objective of this kind can learn from it.
std::string what_data_lacks(const std::string& kind, const ItemSchema& schema) {
  if (kind == "diffusion" || kind == "jepa") return schema.image ? "" : "a dataset from dew-window images";
  if (kind == "decision")
    return schema.texts == TextKind::questions ? "" : "a dataset from dew-window decisions";
  if (kind == "contrastive") {
    const bool has_pairs =
        schema.texts == TextKind::pairs || (!schema.image && schema.label == LabelKind::classes);
    return has_pairs ? "" : "a dataset from dew-window pairs";
  }
  return schema.texts == TextKind::single ? ""
                                          : "a dataset from dew-window text --label-column, or of images";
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

ItemPasses::ItemPasses(const ItemObjective& objective, Weights& weights, Output output)
    : objective_(objective) {
  Builder graph(weights.layout(), weights.options(objective.inference_batch()));
  const Tensor values =
      output == Output::features ? objective.build_features(graph) : objective.build_predictions(graph);
  if (!values)
    throw UsageError("this model draws images, and makes no vectors of them; dew-sample generate takes it");
  const Tensor result = graph.output(layers::cast(graph, values, DType::f32));
  stage_ = std::make_unique<Stage>(graph.finish(), result, weights.memory());
}

int64_t ItemPasses::batch() const {
  constexpr int64_t kTexts = 2048;
  return objective_.schema().image ? stage_->inputs.batch_size() : kTexts;
}

void ItemPasses::each(std::span<const Item> items, FunctionRef<void(size_t, std::span<const float>)> visit) {
  for (size_t done = 0; done < items.size();) {
    const FilledItems filled = objective_.fill_features(stage_->inputs, items.subspan(done));
    const std::vector<float> values = stage_->run(filled.slots, width());
    for (const int64_t row : filled.rows) visit(done++, std::span(values).subspan(row * width()));
  }
}

std::vector<float> ItemPasses::run(std::span<const Item> items) {
  std::vector<float> values;
  each(items, [&](size_t /*index*/, std::span<const float> rows) {
    values.insert(values.end(), rows.begin(), rows.begin() + width());
  });
  return values;
}

const char* usual_objective(const ItemSchema& schema) {
  if (schema.texts != TextKind::single) return schema.texts == TextKind::pairs ? "contrastive" : "decision";
  return schema.image && schema.label == LabelKind::none ? "diffusion" : "supervised";
}

DataShape data_shape(const ItemSchema& schema, int64_t context) {
  if (schema.image) return {.image = schema.image};
  return {.vocab_size = schema.tokenizer.value().vocab_size(), .context = context};
}

std::unique_ptr<ItemObjective> read_item_objective(Settings& settings, const ModelConfig& model,
                                                   const ItemSchema& schema) {
  using Reader = decltype(&read_kind<SupervisedObjective>);
  const std::string kind =
      settings.word("kind", usual_objective(schema),
                    {"supervised", "diffusion", "jepa", "contrastive", "decision", "features"});
  if (const std::string lack = what_data_lacks(kind, schema); !lack.empty())
    settings.refuse("kind", fmt::format("is {}, which needs {}", kind, lack));
  if ((kind == "diffusion" || kind == "jepa") && model.grid.value().is_published())
    settings.refuse(
        "kind",
        fmt::format("is {}, which cannot start from a published model; use the config classify", kind));
  const std::map<std::string, Reader> readers = {{"supervised", read_kind<SupervisedObjective>},
                                                 {"diffusion", read_kind<DiffusionObjective>},
                                                 {"jepa", read_kind<JepaObjective>},
                                                 {"contrastive", read_kind<ContrastiveObjective>},
                                                 {"decision", read_kind<DecisionObjective>},
                                                 {"features", read_kind<FeatureObjective>}};
  return readers.at(kind)(settings, model, schema);
}

}  // namespace dew
