#include "train/run/memory_refusal.h"

#include <algorithm>
#include <functional>

#include "base/allocation.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "base/units.h"
#include "graph/plan.h"
#include "train/step/memory_needs.h"

namespace dew {
namespace {

struct Remedy {
  std::string advice;
  int64_t saving = 0;
};

/// With every matrix frozen and held in 4 bits.
int64_t bytes_in_q4(const TrainConfig& config, const Weights& weights) {
  std::vector<ParameterSpec> specs = config.objective->parameters();
  for (ParameterSpec& spec : specs) spec.trainable = spec.trainable && config.model.lora;
  const DType compute = weights.compute();
  return Weights(weights.backend(), specs, compute, BaseWeights{.format = WeightFormat::q4}.packing(compute),
                 weights.shard_group())
      .bytes();
}

int64_t bytes_with_set_in_q4(const TrainConfig& config, const Weights& weights, const std::string& set) {
  std::vector<ParameterSpec> specs = config.objective->parameters();
  for (ParameterSpec& spec : specs) {
    if (spec.frozen_set == set) spec.held_as = panel_type(format_of(spec, WeightFormat::q4));
  }
  const DType compute = weights.compute();
  return Weights(weights.backend(), specs, compute, config.train.base_weights.packing(compute),
                 weights.shard_group())
      .bytes();
}

std::vector<Remedy> remedies_for(const TrainConfig& config, const Weights& weights,
                                 const StepOptions& options, const MemoryNeeds& needs) {
  std::vector<Remedy> remedies;
  const auto try_out = [&](const char* advice, FunctionRef<void(StepOptions&)> change) {
    StepOptions changed = options;
    change(changed);
    remedies.push_back({advice, needs.total() - memory_needs(*config.objective, weights, changed).total()});
  };
  if (options.micro_batch > 1)
    try_out("set train.micro_batch=1", [](StepOptions& step) { step.micro_batch = 1; });
  if (!options.recompute)
    try_out("set train.recompute=true", [](StepOptions& step) { step.recompute = true; });
  if (config.objective->teacher_decay() == 0) remedies.push_back({"set train.ema=0", needs.average});
  if (!config.model.grid) {
    // Without the gathered weights, which no window's length changes.
    const Weights whole = config.make_weights(weights.backend(), weights.compute(), {});
    const int64_t of_pass =
        plan_memory(StepGraphs(*config.objective, whole, options).micro_batch, weights.backend())
            .scratch_bytes();
    remedies.push_back({"halve the length of the windows", std::min(of_pass, needs.activations) / 2});
  }
  for (const auto& [set, model] : config.objective->frozen_sets())
    remedies.push_back({fmt::format("set {}_weights=q4", model.key),
                        needs.weights - bytes_with_set_in_q4(config, weights, set)});

  const int64_t trained = needs.gradients + needs.optimizer + needs.average;
  if (config.model.lora) {
    remedies.push_back({"set train.base_weights=q4", needs.weights - bytes_in_q4(config, weights)});
    remedies.push_back({"halve train.lora.rank", (trained + needs.gradients) / 2});
    return remedies;
  }
  if (!options.optimizer.muon)
    try_out("set optimizer.kind=muon", [](StepOptions& step) { step.optimizer.muon = true; });
  if (config.train.init_from && config.model.vocab_size > 0)
    remedies.push_back({"train the config lora with train.base_weights=q4",
                        needs.weights + trained - bytes_in_q4(config, weights)});
  return remedies;
}

/// The least sharding that would hold the run: on the job's ranks if they are enough, or else on more.
std::string mesh_advice(const TrainConfig& config, const Weights& weights, StepOptions options) {
  constexpr int64_t kMostRanks = 4096;
  Backend& backend = weights.backend();
  const int64_t ranks = options.world.size;
  options.recompute = config.train.recompute.value_or(true);
  try {
    for (int64_t fsdp = config.fsdp + 1; fsdp <= kMostRanks; fsdp += fsdp < ranks ? 1 : fsdp) {
      if (fsdp < ranks && ranks % fsdp != 0) continue;
      if (fsdp > ranks) fsdp = divide_up(fsdp, ranks) * ranks;
      const Sharding sharding(weights.layout(), backend.traits().class_multiple, {0, fsdp});
      options.world = {sharding.fullest_rank(), std::max(ranks, fsdp)};
      const Weights sharded = config.make_weights(backend, weights.compute(), {options.world.rank, fsdp});
      const int64_t bytes = memory_needs(*config.objective, sharded, options).total();
      // Joining other ranks takes some memory too.
      if (bytes > backend.traits().memory_bytes / 10 * 9) continue;
      const int64_t size = options.world.size;
      return fmt::format(". With mesh.fsdp={} on {} ranks{}, each would need {}{}", fsdp, size,
                         config.train.batch < size ? fmt::format(" and a train.batch of {}", size) : "",
                         format_bytes(bytes),
                         backend.traits().host_addressable && !room_under_ulimit()
                             ? ", which takes more hosts: the ranks of one share its memory"
                             : "");
    }
  } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): there are no more shards to be had
  }
  return "";
}

}  // namespace

void refuse_for_memory(const TrainConfig& config, const Weights& weights, const StepOptions& options) {
  const BackendTraits& traits = weights.backend().traits();
  const MemoryNeeds needs = memory_needs(*config.objective, weights, options);
  std::vector<Remedy> remedies = remedies_for(config, weights, options, needs);
  std::ranges::stable_sort(remedies, std::greater(), &Remedy::saving);
  std::string advice;
  for (const auto& [text, saving] : remedies) {
    constexpr int64_t kLeastShare = 20;
    if (saving >= needs.total() / kLeastShare)
      advice += fmt::format("{} (saves about {}), ", text, format_bytes(saving));
  }
  throw UsageError(
      "training needs {} at a micro-batch of {} ({}), and the {} device has {}{}; {}{}choose a smaller "
      "model{}",
      format_bytes(needs.total()), options.micro_batch, needs.describe(), traits.name,
      format_bytes(traits.memory_bytes),
      traits.host_addressable && room_under_ulimit() ? " left under ulimit" : "", advice,
      advice.empty() ? "" : "or ", mesh_advice(config, weights, options));
}

}  // namespace dew
