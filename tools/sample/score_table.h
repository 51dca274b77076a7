#pragma once

#include "common/input_options.h"
#include "common/seen_option.h"
#include "common/sequence_arguments.h"
#include "common/table_options.h"
#include "infer/table/table_score.h"
#include "sample/score_report.h"

namespace dew {

/// The options of `score` for a model of a table.
struct ScoreTableArguments {
  SequenceArguments sequences;
  SeenOption seen;
  bool per_event = false;

  /// This object must outlive the parse.
  void add_to(Command command);
  TableScoring scoring(std::optional<int64_t> stride) const { return {stride, seen.excludes(), per_event}; }
};

/// Records each event if that is asked for, and returns the totals.
Metrics score_table(const ScoreTableArguments& arguments, TableArguments table, const InputArguments& inputs,
                    TableSchema schema, TableScore& score, ScoreReport& report);

}  // namespace dew
