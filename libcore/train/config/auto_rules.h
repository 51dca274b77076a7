#pragma once

#include <span>

#include "train/config/config.h"

// The rules of `auto`, as scripts/benchmarks/auto_rules.py fits them to measured runs.
namespace dew {

/// How large a run is.
struct RunScale {
  int64_t width = 0;
  double parameters = 0;  // of the blocks' matrices
  double tokens = 0;      // that it trains on, repeats included
  double distinct_tokens = 0;
  double steps = 0;

  double epochs() const { return tokens / distinct_tokens; }
};

/// The widths to choose among, rising.
std::span<const int64_t> auto_widths();
int64_t auto_layers(int64_t width);
double auto_batch_tokens(double tokens);

/// The loss above that of a perfect model, up to a factor. It only ranks runs on the same data.
double predicted_loss(const RunScale& scale);

/// Past these, a run on so much data gains nothing.
double most_tokens(double distinct_tokens);
double most_parameters(double distinct_tokens);

/// The rates, the weight decay and the dropout, as a config. `sized` has the user's optimiser.
Json auto_training_settings(const RunScale& scale, const TrainConfig& sized);

}  // namespace dew
