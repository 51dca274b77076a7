#pragma once

#include "objective/items/in_batch_loss.h"
#include "objective/items/item_encoder.h"

namespace dew {

/// Pulls each anchor's vector towards its positive's, and away from the other texts of the whole batch. In a
/// dataset of classes, a text's positive is another of its class, drawn anew each time.
class ContrastiveObjective final : public ItemObjective {
 public:
  /// An evaluation's example is a group of up to this many pairs, so that no score depends on a batch size.
  static constexpr int64_t kScoredPairs = 64;

  ContrastiveObjective(Settings& settings, const ModelConfig& model, const ItemSchema& schema);

  int64_t scored_examples(const Split& split) const override;
  int64_t tokens_per_example() const override { return 2 * schema().text_length; }
  int64_t inference_batch() const override { return encoder_.inference_batch(); }

  std::vector<LossTerm> build(Builder& graph) const override;
  Tally fill(Inputs& inputs, std::span<const Example> examples) const override {
    return pack(inputs, examples).tally;
  }
  MicroBatch pack(Inputs& inputs, std::span<const Example> examples) const override;
  std::unique_ptr<OutputLoss> make_output_loss(Backend& backend, int64_t batch) const override;
  /// A vector of unit length for each text of an item.
  Tensor build_features(Builder& graph) const override;
  FilledItems fill_features(Inputs& inputs, std::span<const Item> items) const override;

  std::unique_ptr<Scorer> make_scorer(Weights& weights, int64_t batch) const override;
  Metrics metrics(const Evaluation& evaluation) const override;
  bool can_rank_by(std::string_view metric) const override {
    return metric == "loss" || metric == "accuracy";
  }

  /// The anchors of one of an evaluation's groups. A text that is alone in its class is none.
  std::vector<int64_t> scored_anchors(const Example& group) const;
  /// With its positive, and any negative.
  Item read_pair(const Example& example) const;
  InBatchLoss::Keys keys_of(const Item& pair) const;

 private:
  /// The items of a split of classes.
  struct Classes {
    std::vector<std::vector<int64_t>> members;
    std::vector<int64_t> paired;  // those whose class has another
  };

  void make_room(const ItemSplit& split, bool is_trained) override;
  int64_t anchor_count(const Split& split) const;
  void add_prompt(std::vector<TokenId>& ids) const;
  PooledSequences sequences_of(const Item& pair) const;

  int64_t width_;
  float scale_;
  ItemPooling pooling_;
  std::string prompt_text_;
  std::vector<TokenId> prompt_;
  bool pools_prompt_ = true;
  int64_t max_tokens_;
  ItemTextEncoder encoder_;
  bool trains_negatives_ = false, scores_negatives_ = false;
  std::map<const Split*, Classes> classes_;
};

}  // namespace dew
