#include "train/step/memory_needs.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/units.h"

namespace dew {

std::string MemoryNeeds::describe() const {
  return fmt::format("weights {}, gradients {}, optimiser {}, {}activations {}", format_bytes(weights),
                     format_bytes(gradients), format_bytes(optimizer),
                     average > 0 ? "average " + format_bytes(average) + ", " : "", format_bytes(activations));
}

MemoryNeeds memory_needs(const Objective& objective, const Weights& weights, const StepOptions& options) {
  const ParameterLayout& layout = weights.held();
  const int64_t master = size_of(DType::f32);
  MemoryNeeds needs{.weights = weights.bytes(),
                    .gradients = layout.trainable_size() * master,
                    .average = options.ema > 0 ? layout.trainable_size() * master : 0};
  const Shards shards =
      shards_for(options.optimizer, layout, options.mesh_of(weights).along(Mesh::Axis::replicas));
  for (const OptimizerState& state : optimizer_state(options.optimizer, layout))
    needs.optimizer += state.pool_size(shards) * master;
  const StepGraphs graphs(objective, weights, options);
  const int64_t pass = plan_memory(graphs.micro_batch, weights.backend()).scratch_bytes();
  const int64_t update = plan_memory(graphs.update, weights.backend()).scratch_bytes();
  // The update shares the pass's arena where it fits in it.
  needs.activations = pass + (update > pass ? update : 0) + graphs.micro_batch.input_bytes;
  return needs;
}

int64_t fit_micro_batch(const Objective& objective, const Weights& weights, StepOptions options,
                        int64_t batch) {
  const BackendTraits& traits = weights.backend().traits();
  const auto needs_at = [&](int64_t micro_batch) {
    options.micro_batch = micro_batch;
    return memory_needs(objective, weights, options);
  };
  const int64_t useful = traits.useful_activations * size_of(weights.compute());
  const int64_t least = needs_at(1).activations;
  // With sharding, much of the least is gathered weights and their gradients.
  const int64_t useful_bytes = weights.sharding() != nullptr ? useful + least : std::max(useful, least);
  int64_t fits = 1;
  for (int64_t too_many = batch + 1, trial = batch; fits + 1 < too_many; trial = (fits + too_many) / 2) {
    const MemoryNeeds needs = needs_at(trial);
    (needs.activations <= useful_bytes && needs.total() <= traits.memory_bytes ? fits : too_many) = trial;
  }
  return divide_up(batch, divide_up(batch, fits));
}

}  // namespace dew
