#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "checkpoint/run_folder.h"

namespace dew {

class Settings;

/// What was measured at one step, by names such as "val.loss" and "wiki.accuracy".
using Figures = std::map<std::string, double>;

/// Those that a checkpoint records.
Figures figures_of(const CheckpointInfo& info);

/// A figure to rank by.
struct Metric {
  std::string name = "val.loss";

  /// From SUITE.FIGURE, or a bare FIGURE of the validation split. Nothing where there is no such figure.
  static std::optional<Metric> parse(const std::string& text);
  static Metric read(Settings& settings, const std::string& key);
  static constexpr auto kForm =
      "loss, perplexity, bits_per_byte, accuracy or mae, or for a table's column loss/NAME, accuracy/NAME or "
      "mae/NAME, alone or after a suite's name and a dot";

  std::string suite() const;
  std::string figure() const { return name.substr(suite().size() + 1); }
  /// The figure, with its sign turned so that lower is better.
  std::optional<double> cost(const Figures& figures) const;
};

/// A run's checkpoints, by step.
using Catalogue = std::map<int64_t, Figures>;

/// Reads only headers. A checkpoint that does not open has no figures.
Catalogue read_catalogue(const RunFolder& run);

/// Which checkpoints a run keeps: the newest, and any that one of these rules names.
struct Retention {
  int64_t keep_last = 2;
  int64_t keep_every = 0;
  int64_t keep_best = 0;
  Metric best_metric;

  /// From a config's `checkpoint` section.
  static Retention read(Settings& settings);
  /// What the run that saved this had set.
  static Retention of(const Checkpoint& checkpoint);

  /// The steps of the best, the best first. Of equals, the earlier wins.
  std::vector<int64_t> best(const Catalogue& catalogue) const;
  /// The steps that no rule keeps, ascending.
  std::vector<int64_t> unwanted(const Catalogue& catalogue) const;
};

}  // namespace dew
