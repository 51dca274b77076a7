#pragma once

#include "objective/text/causal.h"

namespace dew {

struct DistillConfig {
  FrozenModel teacher;
  ModelConfig teacher_model;
  Packing teacher_packing;
  double alpha = 0.5;
  double temperature = 1;
  bool isolate_documents = false;
};

/// Knowledge distillation (Hinton et al., 2015). A token's loss is
/// (1 - alpha) cross-entropy + alpha temperature^2 KL(teacher || model).
/// Evaluation is the causal objective's, so it needs no teacher, and compares with any other run's.
class DistillObjective final : public CausalObjective {
 public:
  DistillObjective(const ModelConfig& model, Tokenizer tokenizer, int64_t window_context,
                   const DistillConfig& config);

  void prepare(const Split& any) override;
  std::vector<LossTerm> build(Builder& graph) const override;
  Tally fill_example(Inputs& inputs, int64_t slot, std::span<const TokenId> ids,
                     std::span<const float> weights) const override;

 private:
  DistillConfig config_;
  TextTransformer teacher_;
};

}  // namespace dew
