#include "train/run/dry_run.h"

#include <fmt/ranges.h>

#include <exception>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/units.h"
#include "io/file/output.h"
#include "train/distributed/device_mesh.h"
#include "train/run/preflight.h"
#include "train/run/run_plan.h"
#include "train/run/snapshot.h"

namespace dew {
namespace {

constexpr double kSecondsToTime = 0.3;
/// A dry run may be on a login node, so it takes no more of the host's memory than this to time a step.
constexpr int64_t kMaxBytesToTime = 4'000'000'000;

struct Estimates {
  int64_t ranks = 1;
  PassPlan pass;
  int64_t parameters = 0;
  MemoryNeeds memory;
  int64_t checkpoint_bytes = 0;
  int64_t tokens_per_step = 0;
  double flops_per_step = 0;
  std::vector<double> epochs;
  std::optional<double> seconds;
};

Estimates make_estimates(const TrainConfig& config, const Mixture& data, const Weights& weights,
                         PassPlan pass, World world) {
  const StepOptions options = config.step_options(pass, world);
  const StepGraphs graphs(*config.objective, weights, options);
  const double passes = static_cast<double>(config.train.batch) / static_cast<double>(pass.micro_batch);
  return {.ranks = world.size,
          .pass = pass,
          .parameters = weights.layout().count(),
          .memory = memory_needs(*config.objective, weights, options),
          .checkpoint_bytes = Snapshot::size_of(weights.layout(), config).bytes,
          .tokens_per_step = config.train.batch * config.objective->tokens_per_example(),
          .flops_per_step =
              graphs.micro_batch.flops() * passes + graphs.update.flops() * static_cast<double>(world.size),
          .epochs = epochs_of(config, data)};
}

std::optional<double> estimate_seconds(const TrainConfig& config, const RunSite& site,
                                       const Estimates& estimates) {
  const bool is_large = site.backend.traits().host_addressable && estimates.memory.total() > kMaxBytesToTime;
  if (site.ranks.least(is_large || estimates.ranks != site.ranks.count() ? 0 : 1) == 0) return std::nullopt;
  return RunCost(config, site, time_run(config, site, kSecondsToTime)).seconds(config.train.steps);
}

void print_json(const TrainConfig& config, const Weights& weights, const Estimates& estimates) {
  const MemoryNeeds& memory = estimates.memory;
  const auto steps = static_cast<double>(config.train.steps);
  output::line("{}", to_line({{"config", *config.resolved},
                              {"device", weights.backend().traits().name},
                              {"precision", precision_name(weights.compute())},
                              {"parameters", estimates.parameters},
                              {"trained_parameters", weights.layout().trainable_count()},
                              {"steps", config.train.steps},
                              {"ranks", estimates.ranks},
                              {"micro_batch", estimates.pass.micro_batch},
                              {"recompute", estimates.pass.recompute},
                              {"tokens_per_step", estimates.tokens_per_step},
                              {"epochs", estimates.epochs},
                              {"memory",
                               {{"weights", memory.weights},
                                {"gradients", memory.gradients},
                                {"optimizer", memory.optimizer},
                                {"average", memory.average},
                                {"activations", memory.activations},
                                {"total", memory.total()},
                                {"available", weights.backend().traits().memory_bytes}}},
                              {"checkpoint_bytes", estimates.checkpoint_bytes},
                              {"flops_per_step", estimates.flops_per_step},
                              {"flops", estimates.flops_per_step * steps},
                              {"seconds", estimates.seconds ? Json(*estimates.seconds) : Json()}}));
}

void print_text(const TrainConfig& config, const Weights& weights, const Estimates& estimates) {
  const BackendTraits& device = weights.backend().traits();
  const auto steps = static_cast<double>(config.train.steps);
  const auto row = [](const char* name, const std::string& text) { output::line("// {:<12}{}", name, text); };
  output::write(to_document(*config.resolved));
  row("device", fmt::format("{}, in {}", device.hardware, precision_name(weights.compute())));
  if (estimates.ranks > 1) row("ranks", fmt::format("{}; the memory is that of the first", estimates.ranks));
  row("parameters",
      fmt::format("{} ({})", format_count(static_cast<double>(estimates.parameters)), estimates.parameters));
  if (config.model.lora) {
    const int64_t trained = weights.layout().trainable_count();
    row("trained",
        fmt::format("{} ({}), in the adapter", format_count(static_cast<double>(trained)), trained));
  }
  row("steps", fmt::format("{} of {} x {} tokens, {} at a time{}", config.train.steps, config.train.batch,
                           config.example_length(), estimates.pass.micro_batch,
                           estimates.pass.recompute ? ", recomputing each block" : ""));
  row("tokens", fmt::format("{}{} ({:.3g} epochs)", config.objective->packs_examples() ? "at most " : "",
                            format_count(static_cast<double>(estimates.tokens_per_step) * steps),
                            fmt::join(estimates.epochs, ", ")));
  row("memory", fmt::format("{} of {}: {}", format_bytes(estimates.memory.total()),
                            format_bytes(device.memory_bytes), estimates.memory.describe()));
  row("checkpoint", format_bytes(estimates.checkpoint_bytes) + " before compression");
  row("FLOPs", fmt::format("{:.3g} a step, {:.3g} in all", estimates.flops_per_step,
                           estimates.flops_per_step * steps));
  row("time", estimates.seconds ? "about " + format_duration(*estimates.seconds)
                                : "not measured for a job so large; add --budget, where the job will run");
}

}  // namespace

void dry_run(const TrainConfig& config, const RunSite& site, std::optional<double> seconds, bool as_json) {
  const Mixture& data = site.data;
  Ranks& ranks = site.ranks;
  // A single process, as on a login node, plans for the smallest job that the mesh allows.
  const World world = ranks.count() == 1 ? World{0, config.fsdp} : ranks.world();
  const std::unique_ptr<Model> owned_model = site.make_model(config, world);
  Model& model = *owned_model;
  std::optional<DeviceMesh> mesh(std::in_place, ranks, model.weights());
  const Suites suites(config, data, model);
  check_plan(config, data, model);

  PassPlan pass{std::min(config.train.micro_batch.value_or(1), config.train.batch),
                config.train.recompute.value_or(true)};
  std::exception_ptr too_large;  // the estimates are still worth printing
  try {
    pass = plan_passes(config, model.weights(), config.train.micro_batch, ranks);
  } catch (const UsageError&) {
    too_large = std::current_exception();
  }
  Estimates estimates = make_estimates(config, data, model.weights(), pass, world);
  mesh.reset();  // the timed model has its own
  if (ranks.least(too_large ? 0 : 1) == 1)
    estimates.seconds = seconds ? seconds : estimate_seconds(config, site, estimates);
  if (ranks.leads()) {
    (as_json ? print_json : print_text)(config, model.weights(), estimates);
    output::flush();
  }
  if (too_large) std::rethrow_exception(too_large);
}

}  // namespace dew
