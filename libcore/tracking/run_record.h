#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tracking/curve.h"
#include "tracking/log_reader.h"

namespace dew {

constexpr std::string_view kValidationLines = "val";
/// The prefix of a baseline's metrics, such as those of repeating the last event.
constexpr std::string_view kBaselinePrefix = "baseline_";

/// A value of the config under its dotted key, or what identifies the data.
struct Setting {
  std::string key;
  std::string json;
  std::string text;  // a string without its quotes
};

/// One metric of one split's lines.
struct Series {
  std::string split;
  std::string metric;
  Curve curve;
};

/// The evaluation of a split that had the best RunRecord::measure or, for a suite of answers, the most exact
/// matches.
struct BestScore {
  std::string split;
  int64_t step = 0;
  double value = 0;                                     // of that metric
  int64_t targets = 0;                                  // 0 where the log does not say
  std::vector<std::pair<std::string, double>> metrics;  // that one too

  std::optional<double> find(std::string_view metric) const;
};

/// The confusion matrix of a split's last evaluation.
struct Confusion {
  std::string split;
  int64_t step = 0;
  std::vector<std::string> classes;
  std::vector<std::vector<double>> counts;  // [true class][predicted class]
};

/// The first start of a run, or a resume.
struct LaunchRecord {
  std::string time;
  int64_t step = 0;
  std::string hardware;
};

/// What a run's folder records. The run may still be going.
struct RunRecord {
  std::string name;
  std::string id;  // the same after every resume; empty if the record is lost
  /// As experiment.json gives it. For a run that has none there: "finished" or "unfinished".
  std::string status;
  std::string reason;
  bool has_model = false;        // a final one, or a checkpoint
  std::optional<double> budget;  // in steps
  std::optional<double> parameters;
  std::vector<Setting> settings;
  std::vector<LaunchRecord> launches;
  /// What ranks its evaluations. That is its best_metric if it recommends, forecasts or ends with its best
  /// model.
  std::string measure = "loss";
  bool ends_with_best = false;  // see checkpoint.final

  int64_t step = 0;      // the last that was logged
  double last_time = 0;  // of that line
  double seconds = 0;    // without the pauses before resumes
  std::vector<Series> series;
  /// Evaluations of a split on other examples than its first, as after a change of eval.windows, get their
  /// own name here: "val (N targets)".
  std::vector<BestScore> best_scores;
  /// The evaluations of the step that validated best.
  std::vector<BestScore> at_best_step;
  /// The validation that rank_runs() used.
  std::string ranked_validation{kValidationLines};
  std::vector<Confusion> confusions;
  std::vector<Preview> previews;
  /// What could not be read and was left out. Each names its file.
  std::vector<std::string> warnings;

  // Each is null or nothing where the run has no such thing.
  const Setting* setting(std::string_view key) const;
  const Curve* curve(std::string_view split, std::string_view metric) const;
  const BestScore* best(std::string_view split) const;
  /// The validation with the most targets.
  const BestScore* widest_validation() const;
  std::optional<double> last(std::string_view split, std::string_view metric) const;
  /// The final model's score: the last value or, where the run ends with its best model, that of its step.
  std::optional<double> final_metric(std::string_view split, std::string_view metric) const;
};

/// Whether a name of `best_scores` is that of the validation split, in whole or in part.
bool is_validation(std::string_view split);

/// Throws for a folder that is no run. Damage inside a run becomes warnings.
RunRecord read_run(const RunFolder& run);
std::vector<RunRecord> read_runs(std::span<const RunFolder> runs);

}  // namespace dew
