#pragma once

#include <functional>

#include "checkpoint/checkpoint.h"
#include "objective/table/table_objective.h"

namespace dew {

/// Scores raw tables by the objective that a model was trained with. The back end must outlive it.
class TableScore {
 public:
  using Listener = std::function<void(const EventSequence&, const EventLikelihood&)>;

  TableScore(const Checkpoint& checkpoint, Backend& backend, const TableScoring& scoring);

  const TableObjective& objective() const { return *objective_; }
  /// Of every event that has a history. `reader` gives the objective's used columns.
  Metrics run(SequenceReader& reader, const Listener& listener);

 private:
  std::unique_ptr<TableObjective> objective_;
  Weights weights_;
};

}  // namespace dew
