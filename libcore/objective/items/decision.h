#pragma once

#include "model/option_head.h"
#include "objective/items/calibration.h"
#include "objective/items/item_encoder.h"
#include "objective/items/item_passes.h"

namespace dew {

/// The log loss of an answer, plus these multiples of its Brier score and, for ordered levels, of its ranked
/// probability score.
struct AnswerLoss {
  double brier = 0;
  double ranked = 0;

  /// Also writes the gradient of the scores, unless that is empty.
  double of(QuestionType type, std::span<const float> scores, std::span<const float> targets,
            std::span<double> gradient = {}) const;
};

/// Answers a typed question about a state. The options are part of the input, so a model takes ones that it
/// never saw.
class DecisionObjective final : public ItemObjective {
 public:
  DecisionObjective(Settings& settings, const ModelConfig& model, const ItemSchema& schema);

  int64_t tokens_per_example() const override { return schema().text_length; }
  int64_t inference_batch() const override { return encoder_.inference_batch(); }

  std::vector<LossTerm> build(Builder& graph) const override;
  Tally fill(Inputs& inputs, std::span<const Example> examples) const override {
    return pack(inputs, examples).tally;
  }
  MicroBatch pack(Inputs& inputs, std::span<const Example> examples) const override;
  std::unique_ptr<OutputLoss> make_output_loss(Backend& backend, int64_t batch) const override;
  Tensor build_predictions(Builder& graph) const override { return head_(graph, encoder_(graph)); }
  FilledItems fill_features(Inputs& inputs, std::span<const Item> items) const override;

  std::unique_ptr<Scorer> make_scorer(Weights& weights, int64_t batch) const override;
  int64_t examples_per_scoring() const override { return 256; }
  Metrics metrics(const Evaluation& evaluation) const override;
  bool can_rank_by(std::string_view metric) const override;
  std::map<std::string, double> fitted_settings(const std::map<std::string, double>& metrics) const override;

  /// Calls `visit(index, scores)` in order, with a score for each option. `passes` must give predictions.
  static void score_options(ItemPasses& passes, std::span<const Item> questions,
                            FunctionRef<void(size_t, std::span<const float>)> visit);
  /// Nothing where no held-out question of this type has fitted one.
  std::optional<double> temperature(QuestionType type) const {
    return temperatures_[static_cast<size_t>(type)];
  }
  /// Scores then measure the model as it answers, and fit nothing.
  void keep_temperatures() { fits_temperatures_ = false; }

 private:
  void make_room(const ItemSplit& split, bool is_trained) override;
  Calibration calibration() const;
  PooledSequences sequence_of(const Item& question) const;
  FilledItems fill_questions(Inputs& inputs, int64_t count, ItemAt question_at) const;

  ItemTextEncoder encoder_;
  OptionHead head_;
  AnswerLoss loss_;
  bool fits_temperatures_ = true;
  TokenId marker_ = 0;
  std::vector<TokenId> separator_;  // at most one token
  std::array<std::optional<double>, kQuestionTypeNames.size()> temperatures_;
};

}  // namespace dew
