#pragma once

#include "model/encoders.h"
#include "objective/items/item_objective.h"

namespace dew {

/// Masks rectangles of an image's patches; in a clip, the same ones in every frame.
struct BlockMasking {
  PatchGrid grid;
  int64_t visible = 1;       // in every example, since a graph's shapes are fixed
  double block_share = 0.2;  // of a frame

  static BlockMasking read(Settings& settings, const PatchGrid& grid);
  /// The visible patches, in order. Blocks are added until enough are masked, and the last is cut short.
  std::vector<int32_t> draw(Random random) const;
};

/// Reads every patch: a visible one as its features, and a masked one as its position alone.
class JepaPredictor {
 public:
  /// The encoder's features are `features` wide.
  JepaPredictor(const ParameterScope& scope, const ModelConfig& config, int64_t features);

  /// From the visible patches' features to a hidden state for each of `patches` patches.
  Tensor operator()(Builder& graph, const Tensor& encoded, int64_t patches) const;
  layers::Head head(Builder& graph) const { return head_.head(graph); }

 private:
  Transformer transformer_;
  layers::Linear in_;
  layers::Embedding mask_embedding_;
  layers::Linear head_;
};

/// An encoder sees the visible patches. From its features, a predictor estimates those that a teacher, the
/// encoder's EMA, gives the masked patches.
class JepaObjective final : public ImageObjective {
 public:
  JepaObjective(Settings& settings, const ModelConfig& model, const ItemSchema& schema);

  int64_t tokens_per_example() const override { return encoder_.length(); }
  double teacher_decay() const override { return 0.996; }
  std::vector<LossTerm> build(Builder& graph) const override;
  Tally fill_example(Inputs& inputs, int64_t slot, const Item& item, Random random) const override;
  Tally fill_masked(Inputs& inputs, int64_t slot, const Item& item, std::span<const int32_t> visible) const;
  Tensor build_features(Builder& graph) const override;
  FilledItems fill_features(Inputs& inputs, std::span<const Item> items) const override;

  Tally probe(const EvalContext& context, const Split& split, int64_t count) const override;
  Metrics metrics(const Evaluation& evaluation) const override;
  bool can_rank_by(std::string_view metric) const override;

 private:
  PatchEncoder::Input visible_patches() const { return {"visible", masking_.visible}; }
  bool has_classes() const { return schema().label == LabelKind::classes; }

  BlockMasking masking_;
  PatchEncoder encoder_;
  JepaPredictor predictor_;
  bool absolute_;
  int64_t probe_items_;
};

}  // namespace dew
