#include "train/run/preflight.h"

#include "base/console.h"
#include "base/error.h"
#include "base/progress.h"
#include "train/run/snapshot.h"

namespace dew {
namespace {

/// Larger training splits would delay every start. Their blocks are still checked as they are read.
constexpr int64_t kMaxTokensVerified = 100'000'000;

void verify(const Split& split) {
  Progress progress({.label = "verifying " + split.name(), .unit = "bytes"});
  split.verify(progress);
}

}  // namespace

void check_plan(const TrainConfig& config, const Mixture& data, Model& model) {
  if (const int64_t tensors = Snapshot::size_of(model.weights().layout(), config).tensors;
      tensors >= kMaxJsonKeys) {
    throw UsageError(
        "the model and its optimiser have {} tensors, and a checkpoint holds fewer than {}; lower "
        "model.layers",
        tensors, kMaxJsonKeys);
  }
  for (const std::string& prompt : config.eval.prompts) model.check_prompt(prompt);
  if (!config.model.grid && config.model.context > data.main().context() && !config.train.init_from) {
    console::warn(
        "model.context is {0}, but the windows of {1} hold {2} tokens, so later positions are never trained; "
        "make the dataset with --context {0}",
        config.model.context, data.main().folder().string(), data.main().context());
  }
}

void verify_data(const Mixture& data, const Suites& suites) {
  int64_t tokens = 0;
  for (const Mixture::Part& part : data.parts()) {
    const Split& split = part.dataset->split("train");
    if ((tokens += split.elements()) <= kMaxTokensVerified) verify(split);
  }
  // Evaluation comes before the last save, so damage found only then would lose the training.
  for (const Suite& suite : suites.all()) {
    for (const Suite::Part& part : suite.parts) {
      if (suite.windows == 0 || suite.is_scored_whole_at_end || part.split->elements() <= kMaxTokensVerified)
        verify(*part.split);
    }
  }
}

}  // namespace dew
