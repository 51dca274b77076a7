#pragma once

#include "checkpoint/checkpoint.h"
#include "model/weight_format.h"
#include "objective/items/item_passes.h"

namespace dew {

/// A trained model of images or labelled text. The back end must outlive it.
struct ItemModel {
  /// Without a format, the matrices stay dense. `base` is as for as_full_model().
  ItemModel(const Checkpoint& checkpoint, Backend& backend, std::optional<WeightFormat> format = std::nullopt,
            const std::string& base = "");

  const ItemSchema& schema() const { return objective->schema(); }
  /// Null where it was trained by another objective.
  template <class Kind>
  const Kind* trained_as() const {
    return dynamic_cast<const Kind*>(objective.get());
  }

  std::string name;  // for errors
  ModelConfig config;
  std::unique_ptr<ItemObjective> objective;
  Weights weights;
};

struct ItemOrigin {
  std::string source;  // a path; "-" for stdin
  int64_t index = 0;   // among the images or texts in it
};

/// Runs items in batches, and delivers each one's features or predictions in order.
class ItemStream {
 public:
  using Receiver = std::function<void(const ItemOrigin&, std::span<const float>)>;

  /// The model must outlive it.
  ItemStream(ItemModel& model, ItemPasses::Output output, Receiver receive);

  /// Of what is delivered for an item.
  int64_t width() const { return width_; }
  /// It must have the model's size. Its channels may differ.
  void add_image(const ItemOrigin& origin, Image image);
  void add_text(const ItemOrigin& origin, std::string_view text);
  void finish();

 private:
  void add(const ItemOrigin& origin, Item item);
  void flush();

  const ItemModel& model_;
  ItemPasses passes_;
  int64_t width_;
  Receiver receive_;
  std::vector<ItemOrigin> origins_;
  std::vector<Item> items_;
  int64_t texts_cut_ = 0;
  int64_t texts_empty_ = 0;
};

}  // namespace dew
