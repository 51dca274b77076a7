#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/random.h"
#include "data/dataset.h"
#include "graph/executor.h"
#include "graph/losses.h"
#include "model/model_config.h"
#include "model/weights.h"
#include "objective/evaluation.h"
#include "objective/metrics.h"

namespace dew {

/// One example of a batch. The objective decides how a split's windows become examples.
struct Example {
  const Split* split = nullptr;
  int64_t index = 0;
  uint64_t noise = 0;        // a seed: new for each use in training, and always 0 in evaluation
  uint64_t batch_noise = 0;  // a seed that all examples of a step share

  /// For the objective's random draws on the host.
  Random random() const { return Random(noise).fork(index); }
};

/// The loss is the sum over the terms of weight * (sum of the losses) / count, with sum and count each taken
/// over the whole batch. For that a training graph has the f32 [1, 1] input scale_input(), which the
/// trainer sets to weight / count.
struct LossTerm {
  std::string name;
  float weight = 1;
  layers::Scores scores;
  Tensor outputs;  // optional, f32: passed to Objective::tally_outputs(), or in training to its OutputLoss

  std::string scale_input() const { return name + ".scale"; }
  std::string targets_input() const { return name + ".targets"; }
  std::string weights_input() const { return name + ".weights"; }
  std::string losses_input() const { return name + ".losses"; }
  std::string gradient_input() const { return name + ".gradient"; }
  /// Leaves the loss of `values` to an OutputLoss, which fills in those two inputs, with a row for each of
  /// theirs.
  void defer(Builder& graph, const Tensor& values);
  /// Absent outside training.
  Tensor declare_scale(Builder& graph) const;
  /// Declares all three inputs, for examples of `length` rows.
  layers::Targets declare_targets(Builder& graph, DType dtype, int64_t length, int64_t width = 1) const;
};

/// What probes and previews need to run their own graphs between steps.
struct EvalContext {
  Weights& weights;
  const Dataset& dataset;
  FunctionRef<void()> pause;  // to be called between replays; it may throw
};

/// A second model that an objective keeps frozen beside its own, such as a teacher.
struct FrozenModel {
  std::string key;    // of the config, for errors
  std::string model;  // a MODEL
  std::string hash;   // of its weights
};

/// What a run's starting weights give as the first term's outputs. An objective that compares the model with
/// its base then needs no copy of the base.
struct BaseOutputs {
  std::string base_hash;
  std::map<const Split*, std::vector<float>> by_split;  // [examples, any width]
};

/// Scores batches of one split's examples with the current weights.
class Scorer {
 public:
  virtual ~Scorer() = default;
  virtual void add(std::span<const Example> examples, Evaluation& totals) = 0;
};

/// Computes the first term's loss from its outputs, between a step's forward and backward passes.
class OutputLoss {
 public:
  virtual ~OutputLoss() = default;

  /// Whether an example's loss depends on all others of the step. If so, every micro-batch of every rank is
  /// shared before any is differentiated, and all but one run their forward pass twice.
  virtual bool spans_batch() const { return false; }
  /// What the others need of a micro-batch.
  virtual std::string share(Inputs& /*inputs*/, std::span<const float> /*outputs*/) { return {}; }
  /// All of that, in the batch's order.
  virtual void receive(std::string_view /*shared*/) {}

  /// Fills the term's inputs of losses and of the scaled gradient. `first` is the place of the micro-batch's
  /// first example in the whole batch.
  virtual void differentiate(Inputs& inputs, std::span<const float> outputs, int64_t first) = 0;
};

/// The examples that one replay of a graph takes.
struct MicroBatch {
  int64_t examples = 0;
  int64_t slots = 0;  // of the graph's batch; fewer than the examples where those are packed
  Tally tally;
};

/// How many examples of this many rows are scored at once, outside a run.
constexpr int64_t scoring_batch(int64_t example_rows) {
  return std::max<int64_t>(1, 2048 / example_rows);
}

/// Turns a batch into a loss. It is independent of the back end, and the trainer uses only this interface.
class Objective {
 public:
  virtual ~Objective() = default;

  /// All that its layers have declared.
  const std::vector<ParameterSpec>& parameters() const { return parameters_; }
  /// By the set's name.
  const std::map<std::string, FrozenModel>& frozen_sets() const { return frozen_sets_; }
  /// Null unless it needs them. A run then fills them in for each of its splits, before its first step.
  virtual BaseOutputs* base_outputs() { return nullptr; }

  /// Prepares to read a split, or throws if it cannot. Call it before any build().
  virtual void prepare(const Split& /*split*/) {}
  /// The same for a split that steps are drawn from. No other may shape a training graph.
  virtual void prepare_training(const Split& split) { prepare(split); }
  virtual int64_t examples(const Split& split) const = 0;
  /// The examples of an evaluation, which may differ from those of training.
  virtual int64_t scored_examples(const Split& split) const { return examples(split); }
  virtual int64_t tokens_per_example() const = 0;
  /// Whether pack() puts short examples together, so that those tokens are only a limit.
  virtual bool packs_examples() const { return false; }

  /// Declares the inputs, and builds the model and its loss terms for graph.options().batch_size examples.
  virtual std::vector<LossTerm> build(Builder& graph) const = 0;
  /// Fills the first examples.size() slots of each input.
  virtual Tally fill(Inputs& inputs, std::span<const Example> examples) const = 0;
  /// Fills the inputs with as many of the examples as fit, from the first on. By default each takes a slot.
  virtual MicroBatch pack(Inputs& inputs, std::span<const Example> examples) const;
  /// Null unless build() defers its loss. It is for steps of `batch` examples over all ranks.
  virtual std::unique_ptr<OutputLoss> make_output_loss(Backend& /*backend*/, int64_t /*batch*/) const {
    return nullptr;
  }
  /// The default of train.ema if the objective uses the EMA as a teacher, else 0.
  virtual double teacher_decay() const { return 0; }

  /// For up to `batch` examples at a time. By default it runs the graph of build(). This objective and the
  /// weights must outlive it.
  virtual std::unique_ptr<Scorer> make_scorer(Weights& weights, int64_t batch) const;
  /// How many examples a scorer gets at once, outside a run.
  virtual int64_t examples_per_scoring() const { return scoring_batch(tokens_per_example()); }
  /// Keys of `objective` that follow from a step's metrics, for its checkpoint's config.
  virtual std::map<std::string, double> fitted_settings(
      const std::map<std::string, double>& /*metrics*/) const {
    return {};
  }
  /// By default, those of a language model.
  virtual Metrics metrics(const Evaluation& evaluation) const;
  /// Whether checkpoints can be ranked by this metric.
  virtual bool can_rank_by(std::string_view metric) const;
  /// The default of checkpoint.best_metric, and of the plateau's.
  virtual std::string main_metric() const { return "loss"; }
  /// Adds statistics of a batch's LossTerm::outputs, [batch_size, any width], to `tally`.
  virtual void tally_outputs(Inputs& /*inputs*/, std::span<const float> /*outputs*/, int64_t /*batch_size*/,
                             Tally& /*tally*/) const {}
  /// For metrics that need all of `count` examples at once: what to add to their evaluation's tally.
  virtual Tally probe(const EvalContext& /*context*/, const Split& /*split*/, int64_t /*count*/) const {
    return {};
  }

 protected:
  explicit Objective(std::vector<ParameterSpec> parameters = {}) : parameters_(std::move(parameters)) {}

  /// For the constructors of its layers.
  ParameterScope scope() { return ParameterScope(parameters_); }
  /// The same for a second model, which each launch of a run reads and holds as `packing` says.
  ParameterScope frozen_set(const std::string& name, FrozenModel model, Packing packing);

 private:
  std::vector<ParameterSpec> parameters_;
  std::map<std::string, FrozenModel> frozen_sets_;
};

}  // namespace dew
