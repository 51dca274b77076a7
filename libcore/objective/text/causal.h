#pragma once

#include <map>
#include <optional>

#include "data/chat/repacked_chat.h"
#include "data/text/text_dataset.h"
#include "model/text_transformer.h"
#include "objective/objective.h"

namespace dew {

/// Next-token prediction. A window longer than the model's context is cut into several examples, so each
/// target is still scored once. Conversations are never cut, and do not attend to each other.
class CausalObjective : public Objective {
 public:
  /// `window_context` is that of the longest windows to train on. With `isolate_documents`, attention and
  /// loss stop at document boundaries, and each document's positions start at 0.
  CausalObjective(const ModelConfig& model, Tokenizer tokenizer, int64_t window_context,
                  bool isolate_documents = false);

  /// Conversations are then packed anew, and text is cut to the same length. Call it before prepare().
  void repack(ChatPacking packing);

  void prepare(const Split& any) override;
  int64_t examples(const Split& split) const override;
  int64_t tokens_per_example() const override { return length_; }
  std::vector<LossTerm> build(Builder& graph) const override;
  Tally fill(Inputs& inputs, std::span<const Example> examples) const override;

  /// Fills one slot from 2 to tokens_per_example() + 1 ids and their weights, as TextSplit::read gives them.
  virtual Tally fill_example(Inputs& inputs, int64_t slot, std::span<const TokenId> ids,
                             std::span<const float> weights) const;

 protected:
  struct Tokens {
    Tensor ids;
    AttentionInputs attending;
  };

  static LossTerm next_token() { return {.name = "next_token"}; }
  Tokens declare_tokens(Builder& graph) const;
  const TextTransformer& network() const { return network_; }
  /// Gives attention each document's bounds, even where a slot holds only one.
  void use_bounds() { has_bounds_ = true; }

 private:
  /// Examples per window.
  int64_t pieces(const TextSplit& split) const;
  /// `openings` are the rows of the slot at which a document starts; those outside it are ignored.
  void bound_documents(Inputs& inputs, int64_t slot, std::span<const int64_t> openings, int64_t used) const;

  int64_t model_context_;
  TextTransformer network_;
  Tokenizer tokenizer_;
  bool isolate_documents_;
  bool has_bounds_;  // whether any slot may hold isolated documents
  int64_t length_;
  std::optional<ChatPacking> packing_;
  std::map<const Split*, RepackedChat> repacked_;
};

std::unique_ptr<Objective> read_causal_objective(Settings& settings, const ModelConfig& model,
                                                 const Dataset& dataset);

}  // namespace dew
