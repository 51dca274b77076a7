#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "data/table/table_dataset.h"
#include "objective/objective.h"
#include "objective/table/scored_sequences.h"

namespace dew {

/// For --stride. `model` is what the error calls it.
void require_stride_in_context(int64_t stride, int64_t context, std::string_view model);

/// What `dew-sample score` may ask of a table's objective.
struct TableScoring {
  std::optional<int64_t> stride;  // see ScoredViews
  std::optional<bool> exclude_seen;
  bool per_event = false;

  /// Refuses a stride that is longer than the context.
  void check_stride(int64_t context) const;
};

/// Scores the sequences of a raw table, some at a time.
class SequenceScorer {
 public:
  using Listener = std::function<void(const EventLikelihood&)>;

  virtual ~SequenceScorer() = default;
  /// A listener, which needs TableScoring::per_event, hears of the events in order.
  virtual void add(std::span<const EventSequence> sequences, Evaluation& totals,
                   const Listener& listener) = 0;
};

class TableObjective : public Objective {
 public:
  /// The places of the columns that it reads or predicts, and of the latter.
  virtual std::vector<size_t> used_columns() const = 0;
  virtual std::vector<size_t> target_columns() const = 0;

  /// Call it before evaluating. Refuses what this objective cannot do.
  virtual void set_scoring(const TableScoring& scoring) = 0;
  /// This objective and the weights must outlive it.
  virtual std::unique_ptr<SequenceScorer> make_sequence_scorer(Weights& weights) const = 0;
};

bool is_forecast(Settings& objective);

/// Defaults that depend on the data are measured on `train`, which a stored config does not need.
std::unique_ptr<TableObjective> read_table_objective(Settings& settings, const ModelConfig& model,
                                                     TableSchema schema, const TableSplit* train);

}  // namespace dew
