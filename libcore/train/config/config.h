#pragma once

#include <memory>
#include <optional>
#include <string>

#include "data/mixture.h"
#include "interop/hf/generation_defaults.h"
#include "io/json/json.h"
#include "task/base_weights.h"
#include "task/model.h"
#include "train/config/eval_config.h"
#include "train/step/schedule.h"
#include "train/step/step_graphs.h"

namespace dew {

constexpr int64_t kMaxTrainingSteps = 1'000'000'000;

/// For a cadence in steps, where 0 means never.
constexpr bool is_due_at(int64_t step, int64_t every) {
  return every > 0 && step % every == 0;
}

/// As train.precision spells it.
constexpr const char* precision_name(DType compute) {
  return compute == DType::f32 ? "fp32" : "bf16";
}

/// How a launch fits a step into memory.
struct PassPlan {
  int64_t micro_batch = 1;
  bool recompute = false;
};

/// A training config, checked and with every default filled in for its data.
struct TrainConfig {
  struct Train {
    int64_t steps = 0;  // however the budget was given
    int64_t batch = 16;
    std::optional<int64_t> micro_batch;
    uint64_t seed = 0;
    std::optional<DType> precision;  // unset: the fastest that the device has
    std::optional<bool> recompute;   // unset: where the run would not otherwise fit
    BaseWeights base_weights;
    double ema = 0;
    std::optional<std::string> init_from;
    int64_t log_every = 10;
  };
  struct Saving {
    int64_t every_steps = 0;  // 0 where the interval is a duration, or for only at the end
    double every_seconds = 0;
    Retention retention;
    bool ends_with_best = false;  // the final model is the best step's, and not the last one's
  };

  ModelConfig model;
  std::unique_ptr<Objective> objective;
  OptimizerConfig optimizer;
  Schedule schedule;
  Train train;
  int64_t fsdp = 1;  // mesh.fsdp
  EvalConfig eval;
  Saving checkpoint;
  GenerationDefaults generation;

  /// The same as JSON. Reading it gives this config again.
  std::shared_ptr<Json> resolved;
  /// The part that the user gave, in their own files and on the command line. The rest are defaults.
  std::shared_ptr<Json> given;

  StepOptions step_options(PassPlan pass, World world) const {
    return {.optimizer = optimizer,
            .micro_batch = pass.micro_batch,
            .recompute = pass.recompute,
            .seed = train.seed,
            .ema = train.ema,
            .world = world,
            .batch = train.batch};
  }
  /// For people: "128", or "up to 128".
  std::string example_length() const;
  /// In the training split of each dataset.
  std::vector<int64_t> examples(const Mixture& data) const;
  /// Their sum.
  int64_t examples_per_epoch(const Mixture& data) const;
  Weights make_weights(Backend& backend, DType compute, World shard_group) const;
  /// For one rank of `world`, whose size mesh.fsdp must divide. This config must outlive it.
  std::unique_ptr<Model> make_model(const Mixture& data, Backend& backend, DType compute, World world) const;
};

/// `source` names the config in errors. `is_timed` says that a budget of time sets the steps.
TrainConfig read_train_config(const Json& given, const std::string& source, const Mixture& data,
                              bool is_timed = false);

/// The settings that may not change when a run resumes and that differ between two resolved configs, each as
/// "KEY was A and is now B".
std::vector<std::string> forbidden_changes(const Json& before, const Json& after);

}  // namespace dew
