#pragma once

#include <map>
#include <optional>
#include <string>

#include "data/chat/packed_pairs.h"
#include "model/text_transformer.h"
#include "objective/objective.h"

namespace dew {

struct DpoConfig {
  double beta = 0.1;
  /// Of the chosen replies' cross-entropy, less the reference's. Without it both replies may become unlikely,
  /// and the model writes neither.
  double sft_weight = 1;
  /// The base's hash, where its log-probabilities are computed ahead. Otherwise the reference is the model
  /// without its adapter.
  std::optional<std::string> reference_hash;
};

/// Direct preference optimisation (Rafailov et al., 2023). A reply's reward is beta times the log of its
/// probability over the reference's, and a pair's loss is -log sigmoid(chosen reward - rejected reward).
///
/// A pair's prompt is computed once. Its rows are [chosen reply, backwards | prompt | rejected reply], so the
/// keys that each row may see are still one range.
class DpoObjective : public Objective {
 public:
  /// Each window holds one pair in `length` rows, unless it is repacked.
  DpoObjective(const ModelConfig& model, int64_t length, DpoConfig config);

  /// Call it before prepare().
  void repack(ChatPacking packing);

  BaseOutputs* base_outputs() override { return config_.reference_hash ? &reference_ : nullptr; }
  void prepare(const Split& any) override;
  int64_t examples(const Split& split) const override { return packed_.at(&split).windows(); }
  int64_t tokens_per_example() const override { return packing_.length; }
  /// The first term's outputs are each side's log-probability less the reference's, [pairs, 2].
  std::vector<LossTerm> build(Builder& graph) const override;
  Tally fill(Inputs& inputs, std::span<const Example> examples) const override;

  /// `reference` has each side's log-probability, or is empty for zeros.
  Tally fill_window(Inputs& inputs, int64_t slot, std::span<const PreferencePair> pairs,
                    std::span<const float> reference) const;

  Metrics metrics(const Evaluation& evaluation) const override;
  bool can_rank_by(std::string_view metric) const override;
  void tally_outputs(Inputs& inputs, std::span<const float> outputs, int64_t batch_size,
                     Tally& tally) const override;

 private:
  int64_t sides() const { return 2 * packing_.conversations; }

  int64_t model_context_;
  int64_t max_shared_rows_;
  TextTransformer network_;
  DpoConfig config_;
  ChatPacking packing_;
  std::map<const Split*, PackedPairs> packed_;
  BaseOutputs reference_;
};

/// Scores any language model on preference pairs, by the likelihoods of the replies alone.
class PairLikelihoods final : public DpoObjective {
 public:
  PairLikelihoods(const ModelConfig& model, int64_t length)
      : DpoObjective(model, length, DpoConfig{.reference_hash = ""}) {}

  Metrics metrics(const Evaluation& evaluation) const override;
};

/// The most rows of a pair that shares its prompt. Beyond them, a sliding window would hide the wrong keys,
/// or LongRoPE might give the prompt other frequencies for each of the two replies.
int64_t max_shared_rows(const ModelConfig& model);

std::unique_ptr<Objective> read_dpo_objective(Settings& settings, const ModelConfig& model,
                                              const Dataset& dataset);

}  // namespace dew
