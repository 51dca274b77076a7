#include "train/step/moving_average.h"

#include <algorithm>

namespace dew {
namespace {

/// Small enough for the arena that training has already made.
constexpr int64_t kExchangeFloats = 1 << 20;

Tensor part(Builder& graph, const std::string& pool, int64_t offset, int64_t size) {
  const ParameterLayout& layout = graph.layout();
  return graph.pooled(pool, {.pool = pool,
                             .pool_size = pool == pools::kAverage ? layout.trainable_size() : layout.size(),
                             .offset = offset,
                             .shape = {1, size}});
}

Tensor trainable(Builder& graph, const std::string& pool) {
  return part(graph, pool, 0, graph.layout().trainable_size());
}

Graph build_exchange(const Weights& weights) {
  Builder graph(weights.held(), weights.options(1));
  const int64_t end = weights.held().trainable_size();
  for (int64_t offset = 0; offset < end; offset += kExchangeFloats) {
    const int64_t size = std::min(kExchangeFloats, end - offset);
    const Tensor trained = part(graph, pools::kWeights, offset, size);
    const Tensor average = part(graph, pools::kAverage, offset, size);
    const Tensor aside = graph.fixed_value("aside", DType::f32, {1, size});
    graph.emit(op::Copy{.x = trained, .out = aside});
    graph.emit(op::Copy{.x = average, .out = trained});
    graph.emit(op::Copy{.x = aside, .out = average});
  }
  build_rounding(graph, end);
  return graph.finish();
}

}  // namespace

double average_rate(double decay, int64_t step) {
  return 1 - std::min(decay, static_cast<double>(1 + step) / static_cast<double>(10 + step));
}

void build_average_update(Builder& graph, const Shards& shards, const Tensor& scalars, const Tensor& check) {
  // With these settings Muon's last op gives average (1 - rate) + rate weights.
  for (const Range own : shards.own_in({0, graph.layout().trainable_size()})) {
    graph.emit(op::MuonApply{.weights = part(graph, pools::kAverage, own.begin, own.size()),
                             .direction = part(graph, pools::kWeights, own.begin, own.size()),
                             .scalars = scalars,
                             .check = check,
                             .rate = 1,
                             .shape_scale = -1,
                             .weight_decay = 1});
  }
}

void start_average(Weights& weights) {
  Builder graph(weights.held(), weights.options(1));
  graph.emit(op::Copy{.x = trainable(graph, pools::kWeights), .out = trainable(graph, pools::kAverage)});
  Executor copy(graph.finish(), weights.memory());
  copy.run(Inputs(copy.graph()), 1);
}

AverageSwap::AverageSwap(Weights& weights)
    : exchange_(build_exchange(weights), weights.memory()), nothing_(exchange_.graph()) {}

void AverageSwap::during(FunctionRef<void()> work) {
  exchange_.run(nothing_, 1);
  try {
    work();
  } catch (...) {
    exchange_.run(nothing_, 1);
    throw;
  }
  exchange_.run(nothing_, 1);
}

}  // namespace dew
