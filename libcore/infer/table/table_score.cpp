#include "infer/table/table_score.h"

#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/progress.h"
#include "checkpoint/recorded_config.h"
#include "infer/table/table_model.h"
#include "interop/language_model.h"
#include "io/json/settings.h"

namespace dew {
namespace {

std::unique_ptr<TableObjective> stored_objective(const Checkpoint& checkpoint) {
  const ModelConfig model = stored_model_config(checkpoint.info().config, checkpoint.path(), {});
  std::unique_ptr<TableObjective> objective;
  read_recorded_objective(checkpoint, [&](Settings& part) {
    objective = read_table_objective(part, model, checkpoint.info().codec.schema(), nullptr);
  });
  return objective;
}

}  // namespace

TableScore::TableScore(const Checkpoint& checkpoint, Backend& backend, const TableScoring& scoring)
    : objective_(stored_objective(checkpoint)), weights_(backend, objective_->parameters()) {
  objective_->set_scoring(scoring);
  read_masters(checkpoint, weights_);
}

Metrics TableScore::run(SequenceReader& reader, const Listener& listener) {
  constexpr int64_t kEventsAtOnce = 1 << 14;
  const std::unique_ptr<SequenceScorer> scorer = objective_->make_sequence_scorer(weights_);
  Progress progress({.label = "scoring", .unit = "events", .total = reader.rows()});
  reader.end_sequences();
  Evaluation totals;
  std::vector<EventSequence> sequences;
  const SequenceScorer::Listener pass_on = [&](const EventLikelihood& event) {
    listener(sequences[event.sequence], event);
  };
  for (bool has_more = true; has_more; sequences.clear()) {
    int64_t events = 0;
    for (EventSequence sequence; events < kEventsAtOnce && (has_more = reader.read(sequence));) {
      events += sequence.events.length();
      sequences.push_back(std::exchange(sequence, {}));
    }
    if (!sequences.empty()) scorer->add(sequences, totals, listener ? pass_on : nullptr);
    progress.advance(events);
  }
  if (totals.targets() == 0)
    throw DataError("the table has nothing to score: no target follows an earlier event of its sequence");
  if (!std::isfinite(totals.loss()))
    throw DataError("the loss is NaN or infinite; look for a huge value in the table");
  return objective_->metrics(totals);
}

}  // namespace dew
