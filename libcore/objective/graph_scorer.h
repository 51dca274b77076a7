#pragma once

#include <vector>

#include "objective/objective.h"

namespace dew {

/// Scores with the graph that the objective builds. It and the weights must outlive this.
class GraphScorer final : public Scorer {
 public:
  GraphScorer(const Objective& objective, Weights& weights, int64_t batch);

  void add(std::span<const Example> examples, Evaluation& totals) override;

  /// For examples that come from no split: fill the first `batch_size` examples of inputs(), then call this.
  void add_batch(int64_t batch_size, const Tally& tally, Evaluation& totals);
  Inputs& inputs() { return inputs_; }

 private:
  Graph build(Weights& weights, int64_t batch);
  std::span<const float> download(const Tensor& tensor, int64_t batch_size);
  void add_rows(const Tensor& column, int64_t batch_size, double& total);

  const Objective& objective_;
  std::vector<LossTerm> terms_;
  Executor executor_;
  Inputs inputs_;
  std::vector<float> rows_;
};

}  // namespace dew
