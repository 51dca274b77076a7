#pragma once

#include <string>

#include "train/eval/eval_schedule.h"

// The summary of a finished run.
namespace dew {

/// For experiment.json, with the whole validation split's scores under `val`.
Json final_metrics(const RunState& state, const EvalSchedule::Results& evaluations);

/// "validation loss 0.4312, accuracy 0.875" from those, or nothing where there was no validation.
std::string describe_validation(const EvalSchedule::Results& evaluations, const std::string& main_metric);

/// "exact match 87.50% on slots", or nothing where there was no suite of answers.
std::string describe_answers(const EvalSchedule::Results& evaluations);

/// The evaluations that a checkpoint's scores came from, with their metrics in the order of their names.
EvalSchedule::Results results_of(const MetricValues& scores);

}  // namespace dew
