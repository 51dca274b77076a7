#include "train/run/run_plan.h"

#include "base/arithmetic.h"
#include "train/run/experiment.h"
#include "train/run/memory_refusal.h"

namespace dew {
namespace {

/// A quantised base is chosen to save memory, which larger activations would take back.
constexpr int64_t kMaxActivationsBesideQuantised = 1'000'000'000;

bool should_recompute(const TrainConfig& config, const BackendTraits& device, const MemoryNeeds& needs) {
  // A fifth is left for what the plan does not count: the data, the tokenizer and the system.
  if (needs.total() > device.memory_bytes / 5 * 4) return true;
  return device.host_addressable && config.train.base_weights.format >= WeightFormat::q8 &&
         needs.activations > kMaxActivationsBesideQuantised;
}

/// A bf16 pass does not see an update until it crosses a rounding boundary. If most never do, the f32 weights
/// go on in one direction with no feedback, and the saved model overshoots the one that was validated.
bool has_updates_below_bf16(const TrainConfig& config) {
  constexpr double kSpacing = 2e-3;  // of bf16 values, among a model's larger weights
  const double most_change = config.optimizer.lr * static_cast<double>(config.train.steps);
  return config.train.init_from && !config.model.lora && most_change < kSpacing;
}

}  // namespace

DType choose_precision(const TrainConfig& config, const BackendTraits& device, const RunFolder& run,
                       Ranks& ranks) {
  const bool suits_bf16 = device.prefers_bf16 && !has_updates_below_bf16(config);
  const DType best = ranks.least(suits_bf16 ? 1 : 0) == 1 ? DType::bf16 : DType::f32;
  const bool is_bf16 = ranks.lead_decides([&] {
    const std::optional<Experiment> saved = Experiment::open_if_saved(run);
    const std::optional<DType> recorded = saved ? saved->precision_on(device) : std::nullopt;
    return recorded.value_or(config.train.precision.value_or(best)) == DType::bf16;
  });
  return is_bf16 ? DType::bf16 : DType::f32;
}

PassPlan plan_passes(const TrainConfig& config, const Weights& weights, std::optional<int64_t> wanted,
                     Ranks& ranks) {
  const World world{ranks.world().rank, std::max(ranks.count(), config.fsdp)};  // more in a dry run
  if (config.train.batch < world.size) {
    throw UsageError("train.batch is {}, which leaves some of the {} ranks idle; raise it, or start fewer",
                     config.train.batch, world.size);
  }
  const int64_t largest_share = divide_up(config.train.batch, world.size);
  PassPlan plan{.micro_batch = std::min(wanted.value_or(1), largest_share)};
  const auto options = [&] { return config.step_options(plan, world); };
  const BackendTraits& device = weights.backend().traits();
  plan.recompute = config.train.recompute.value_or(false);
  MemoryNeeds needs = memory_needs(*config.objective, weights, options());
  if (!config.train.recompute && ranks.least(should_recompute(config, device, needs) ? 0 : 1) == 0) {
    plan.recompute = true;
    needs = memory_needs(*config.objective, weights, options());
  }
  if (needs.total() > device.memory_bytes) refuse_for_memory(config, weights, options());
  if (!wanted) plan.micro_batch = fit_micro_batch(*config.objective, weights, options(), largest_share);
  plan.micro_batch = ranks.least(plan.micro_batch);
  return plan;
}

std::vector<double> epochs_of(const TrainConfig& config, const Mixture& data) {
  const auto drawn = static_cast<double>(config.train.steps * config.train.batch);
  std::vector<double> epochs;
  for (const int64_t examples : config.examples(data))
    epochs.push_back(drawn * data.parts()[epochs.size()].share / static_cast<double>(examples));
  return epochs;
}

}  // namespace dew
