#include "infer/items/item_model.h"

#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "interop/adapter.h"
#include "interop/language_model.h"
#include "io/json/settings.h"
#include "objective/items/item_kinds.h"

namespace dew {
namespace {

std::unique_ptr<ItemObjective> stored_objective(const Checkpoint& checkpoint, const ModelConfig& config) {
  std::unique_ptr<ItemObjective> objective;
  read_stored_section(checkpoint.info().config, checkpoint.path(), "objective", [&](Settings& part) {
    objective = read_item_objective(part, config, checkpoint.info().codec.items());
  });
  return objective;
}

Weights read_weights(const Checkpoint& whole, const Objective& objective, Backend& backend,
                     std::optional<WeightFormat> format) {
  if (format) return load_weights(whole, objective.parameters(), backend, *format);
  Weights weights(backend, objective.parameters());
  read_masters(whole, weights);
  return weights;
}

}  // namespace

ItemModel::ItemModel(const Checkpoint& checkpoint, Backend& backend, std::optional<WeightFormat> format,
                     const std::string& base)
    : name(checkpoint.path().string()),
      config(
          stored_model_config(checkpoint.info().config, name, data_shape(checkpoint.info().codec.items()))),
      objective(stored_objective(checkpoint, config)),
      weights(read_weights(as_full_model(checkpoint, base), *objective, backend, format)) {}

ItemStream::ItemStream(ItemModel& model, ItemPasses::Output output, Receiver receive)
    : model_(model),
      passes_(*model.objective, model.weights, output),
      width_(output == ItemPasses::Output::features
                 ? passes_.width()
                 : std::max<int64_t>(std::ssize(model.schema().classes), 1)),
      receive_(std::move(receive)) {}

void ItemStream::add_image(const ItemOrigin& origin, Image image) {
  const ImageShape& wanted = model_.schema().image.value();
  if (image.shape.frames != wanted.frames) {
    throw DataError("{}: has {} in each item, and {} reads {}", origin.source,
                    counted(image.shape.frames, "frame"), model_.name, wanted.describe());
  }
  add(origin, {.image = with_channels(std::move(image), wanted.channels)});
}

void ItemStream::add_text(const ItemOrigin& origin, std::string_view text) {
  auto [ids, is_cut] = model_.schema().encode(text);
  texts_cut_ += is_cut ? 1 : 0;
  texts_empty_ += text.empty() ? 1 : 0;
  add(origin, {.ids = std::move(ids)});
}

void ItemStream::add(const ItemOrigin& origin, Item item) {
  origins_.push_back(origin);
  items_.push_back(std::move(item));
  if (std::ssize(items_) == passes_.batch()) flush();
}

void ItemStream::flush() {
  passes_.each(items_, [&](size_t item, std::span<const float> rows) {
    if (!is_finite(rows.first(width_)))
      throw DataError("{}: its outputs hold NaN or infinity; use an earlier checkpoint", model_.name);
    receive_(origins_[item], rows.first(width_));
  });
  origins_.clear();
  items_.clear();
}

void ItemStream::finish() {
  if (!items_.empty()) flush();
  if (texts_empty_ > 0)
    console::warn("{} read as empty, so the result says nothing there", counted(texts_empty_, "text"));
  if (texts_cut_ > 0)
    console::warn("{} cut to the {} tokens that the model reads", counted(texts_cut_, "text"),
                  model_.schema().text_length);
}

}  // namespace dew
