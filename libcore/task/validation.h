#pragma once

#include <string>

#include "checkpoint/checkpoint.h"
#include "interop/language_model.h"
#include "objective/table/table_objective.h"

namespace dew {

/// Scores a split by the objective that a model was trained with, and gives the metrics that its run logs.
class Validation {
 public:
  /// The dataset must outlive it.
  Validation(const Checkpoint& checkpoint, const ModelConfig& model, const Dataset& dataset,
             const std::string& split, const TableScoring& scoring);

  const Objective& objective() const { return *objective_; }
  Metrics run(Weights& weights) const;

 private:
  const Dataset& dataset_;
  const Split& split_;
  std::unique_ptr<Objective> objective_;
};

/// How likely a causal model finds each side of a split's preference pairs.
Metrics score_pairs(LanguageModel& model, const Dataset& dataset, const std::string& split);

/// A Validation, with the checkpoint's weights in f32.
Metrics validate(const Checkpoint& checkpoint, Backend& backend, const Dataset& dataset,
                 const std::string& split, const TableScoring& scoring);

}  // namespace dew
