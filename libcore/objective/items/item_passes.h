#pragma once

#include "graph/stage.h"
#include "objective/items/item_objective.h"

namespace dew {

/// Runs items through a model. The arguments must outlive it.
class ItemPasses {
 public:
  enum class Output : uint8_t { features, predictions };

  ItemPasses(const ItemObjective& objective, Weights& weights, Output output = Output::features);

  /// Enough items to keep its batches full.
  int64_t batch() const;
  /// Of a row, with any padding.
  int64_t width() const { return stage_->output.cols; }
  /// Calls `visit(index, rows)` in order, with the batch's rows from that item's first on.
  void each(std::span<const Item> items, FunctionRef<void(size_t, std::span<const float>)> visit);
  /// [items, width()]: the first row of each.
  std::vector<float> run(std::span<const Item> items);

 private:
  const ItemObjective& objective_;
  std::unique_ptr<Stage> stage_;
};

}  // namespace dew
