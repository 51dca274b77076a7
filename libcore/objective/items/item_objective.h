#pragma once

#include "data/items/item_dataset.h"
#include "objective/objective.h"

namespace dew {

/// The items that a batch took, which are the first of those offered.
struct FilledItems {
  std::vector<int64_t> rows;  // of each one's first vector
  int64_t slots = 0;
  int64_t tokens = 0;

  /// For a loss with one target for each item.
  MicroBatch micro_batch() const {
    const int64_t count = std::ssize(rows);
    return {count, slots, {.counts = {static_cast<double>(count)}, .tokens = tokens}};
  }
};

/// What the objectives of images and whole texts share: an example is one item, augmented in training.
class ItemObjective : public Objective {
 public:
  const ItemSchema& schema() const { return schema_; }
  void prepare(const Split& split) final { make_room(split.as<ItemSplit>(), /*is_trained=*/false); }
  void prepare_training(const Split& split) final { make_room(split.as<ItemSplit>(), /*is_trained=*/true); }
  int64_t examples(const Split& split) const override { return split.as<ItemSplit>().count(); }
  bool packs_examples() const override { return !schema_.image; }
  Metrics metrics(const Evaluation& evaluation) const override;
  bool can_rank_by(std::string_view metric) const override { return metric == "loss"; }

  /// The items' feature vectors, from inputs of their own. Absent if the model has none.
  virtual Tensor build_features(Builder& /*graph*/) const { return {}; }
  /// What the model predicts, in the same rows, from the same inputs. Absent if it predicts nothing.
  virtual Tensor build_predictions(Builder& /*graph*/) const { return {}; }
  virtual FilledItems fill_features(Inputs& /*inputs*/, std::span<const Item> /*items*/) const { return {}; }

  /// The slots of a batch outside training.
  virtual int64_t inference_batch() const { return scoring_batch(tokens_per_example()); }

 protected:
  ItemObjective(Settings& settings, ItemSchema schema);

  /// Sizes the graphs for a split's largest item.
  virtual void make_room(const ItemSplit& /*split*/, bool /*is_trained*/) {}
  Item read(const Example& example) const;

 private:
  Image augmented(const Image& image, Random random) const;

  ItemSchema schema_;
  bool flips_ = false;
  int64_t shift_ = 0;
};

/// One whose every example has a slot of the batch to itself.
class ImageObjective : public ItemObjective {
 public:
  Tally fill(Inputs& inputs, std::span<const Example> examples) const override;
  /// Several threads call it at once, each with its own `slot`.
  virtual Tally fill_example(Inputs& inputs, int64_t slot, const Item& item, Random random) const = 0;

 protected:
  using ItemObjective::ItemObjective;
};

}  // namespace dew
