#pragma once

#include <span>
#include <string>
#include <vector>

#include "tracking/run_record.h"

namespace dew {

/// The config keys that differ between the runs. A run whose settings were lost is ignored.
std::vector<std::string> differing_settings(std::span<const RunRecord> runs);

/// The run's values for `keys`, with "-" for one that it lacks.
std::vector<std::string> setting_texts(const RunRecord& run, std::span<const std::string> keys);

/// The splits that any of the runs evaluated: val first, then the suites.
std::vector<std::string> evaluated_splits(std::span<const RunRecord> runs);

/// Losses are per token, so those of different tokenizers do not compare. Bits per byte do.
bool tokenizers_differ(std::span<const RunRecord> runs);

bool objectives_differ(std::span<const RunRecord> runs);

/// Whether finished runs with one tokenizer were validated on different examples.
bool validations_differ(std::span<const RunRecord> runs);

/// Ranks by the last validation, not the best, since RUN means a run's last model. Finished runs come first.
/// Null if no run has saved a model.
const RunRecord* run_with_best_model(std::span<const RunRecord> runs);

/// Sorts the runs, best first: by the lowest validation loss, or by bits per byte if the tokenizers differ.
/// If their periodic validations use different examples, it uses the whole split's score, and runs that lack
/// one come next. Runs that were never validated come last, by their last training loss.
void rank_runs(std::vector<RunRecord>& runs);

/// The runs' progress and best scores as text: a row of headings, then a row for each run.
std::vector<std::vector<std::string>> score_table(std::span<const RunRecord> runs);

/// The metric that ranks these runs.
std::string comparable_metric(std::span<const RunRecord> runs);

}  // namespace dew
