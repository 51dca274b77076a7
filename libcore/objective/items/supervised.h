#pragma once

#include "objective/items/item_encoder.h"

namespace dew {

/// An encoder of images or texts, with whatever head it has. As `features`, it is a published model without
/// labels, which can be run and started from, but has no loss.
class FeatureObjective : public ItemObjective {
 public:
  FeatureObjective(Settings& settings, const ModelConfig& model, const ItemSchema& schema,
                   int64_t outputs = 0);

  const ItemEncoder& encoder() const { return encoder_; }
  const LabelHead& head() const { return head_; }

  int64_t tokens_per_example() const override { return encoder_.length(); }
  int64_t inference_batch() const override { return encoder_.inference_batch(); }
  std::vector<LossTerm> build(Builder& /*graph*/) const override { return {}; }
  Tally fill(Inputs& inputs, std::span<const Example> examples) const override {
    return pack(inputs, examples).tally;
  }
  MicroBatch pack(Inputs& /*inputs*/, std::span<const Example> /*examples*/) const override { return {}; }
  Tensor build_features(Builder& graph) const override { return encoder_(graph); }
  FilledItems fill_features(Inputs& inputs, std::span<const Item> items) const override;

 protected:
  void make_room(const ItemSplit& split, bool is_trained) override;

  LabelHead::Options options_;
  ItemEncoder encoder_;
  LabelHead head_;
};

/// A class, several classes or a number for an image or a text, from its pooled hidden states.
class SupervisedObjective final : public FeatureObjective {
 public:
  SupervisedObjective(Settings& settings, const ModelConfig& model, const ItemSchema& schema);

  std::vector<LossTerm> build(Builder& graph) const override;
  MicroBatch pack(Inputs& inputs, std::span<const Example> examples) const override;
  /// The same for items that come from no split.
  MicroBatch pack_items(Inputs& inputs, int64_t offered, FunctionRef<Item(int64_t)> item_at) const;
  Tensor build_predictions(Builder& graph) const override;

  std::unique_ptr<Scorer> make_scorer(Weights& weights, int64_t batch) const override;
  int64_t examples_per_scoring() const override;
  /// For one class, the extras are the confusion matrix, with a row for each true class.
  void tally_outputs(Inputs& inputs, std::span<const float> outputs, int64_t batch_size,
                     Tally& tally) const override;
  Metrics metrics(const Evaluation& evaluation) const override;
  bool can_rank_by(std::string_view metric) const override;

 private:
  void make_room(const ItemSplit& split, bool is_trained) override { encoder_.fit(split, is_trained); }
  /// 0 for regression.
  int64_t classes() const { return std::ssize(schema().classes); }
  void fill_label(Inputs& inputs, int64_t row, const Item& item) const;

  bool absolute_ = false;
};

}  // namespace dew
