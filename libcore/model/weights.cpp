#include "model/weights.h"

#include "base/parallel.h"
#include "base/random.h"
#include "graph/executor.h"

namespace dew {

Weights::Weights(Backend& backend, std::vector<ParameterSpec> specs, DType compute, const Packing& packing,
                 World shard_group)
    : layout_(std::move(specs), backend.traits().class_multiple, packing),
      memory_(backend),
      compute_(compute) {
  if (shard_group.size > 1)
    sharding_ = std::make_unique<Sharding>(layout_, backend.traits().class_multiple, shard_group);
}

int64_t Weights::bytes() const {
  const int64_t rounded = options(1).keeps_rounded_weights() ? size_of(compute_) : 0;
  return held().size() * (size_of(DType::f32) + rounded) + held().packed_bytes();
}

BuildOptions Weights::options(int64_t batch_size) const {
  return {.batch_size = batch_size,
          .compute = compute_,
          .chunk_bytes = backend().traits().chunk_bytes,
          .rounds_activations = rounds_activations_,
          .sharding = sharding()};
}

HostView Weights::view() {
  return {memory_, pools::kWeights, held().size()};
}

void Weights::edit(FunctionRef<void(std::span<float>)> change) {
  HostView masters = view();
  change(masters.values());
  masters.push();
  round_masters();
}

void Weights::round_masters() {
  if (!options(1).keeps_rounded_weights()) return;
  Builder graph(held(), options(1));
  build_rounding(graph, held().size());
  Executor rounding(graph.finish(), memory_);
  rounding.run(Inputs(rounding.graph()), 1);
}

void Weights::initialize(uint64_t seed) {
  edit([&](std::span<float> flat) {
    for (const Parameter& parameter : held().all()) {
      if (parameter.is_packed()) continue;
      const Random random = Random(seed).fork("weights").fork(parameter.name);
      const std::span<float> values = part_of(flat, parameter);
      const int64_t first = first_held_row(parameter) * parameter.shape.cols;
      parallel_blocks(std::ssize(values), 1 << 14, [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          const float noise = parameter.initial_deviation == 0 ? 0 : random.normal(first + index);
          values[index] = parameter.initial_mean + parameter.initial_deviation * noise;
        }
      });
    }
  });
}

void build_rounding(Builder& graph, int64_t size) {
  if (!graph.options().keeps_rounded_weights()) return;
  const auto part = [&](const std::string& pool, DType dtype) {
    return graph.pooled(pool, {pool, graph.layout().size(), 0, {1, size}, dtype});
  };
  graph.emit(op::Copy{.x = part(pools::kWeights, DType::f32),
                      .out = part(pools::kRoundedWeights, graph.options().compute)});
}

}  // namespace dew
