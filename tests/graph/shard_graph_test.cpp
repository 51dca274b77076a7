#include "graph/shard_graph.h"

#include "backend/cpu/cpu_backend.h"
#include "base/random.h"
#include "graph/layers.h"
#include "graph/plan.h"
#include "model/weights.h"
#include "support/catch.h"

namespace dew::test {
namespace {

std::vector<ParameterSpec> random_parameters(const Random& random) {
  std::vector<ParameterSpec> specs;
  for (uint64_t index = 0; index < 24; ++index) {
    const Random own = random.fork(index);
    const auto role = static_cast<Role>(index % 5);
    const auto rows = static_cast<int64_t>(1 + own.below(role == Role::matrix ? 60 : 2000, 0));
    specs.push_back({.name = std::to_string(index),
                     .shape = {role == Role::vector ? 1 : rows, static_cast<int64_t>(1 + own.below(70, 1))},
                     .role = role,
                     .per_class = own.below(2, 2) == 0,
                     .trainable = index < 16});
  }
  return specs;
}

/// A stack of square linear maps, with its backward pass.
struct Stack {
  static constexpr int64_t kWidth = 64;

  explicit Stack(int layers) {
    for (int layer = 0; layer < layers; ++layer)
      maps.emplace_back(ParameterScope(specs) / std::to_string(layer),
                        layers::Linear::Options{.inputs = kWidth, .outputs = kWidth, .bias = true});
  }

  Graph build(const Weights& weights) const {
    BuildOptions options = weights.options(1);
    options.training = true;
    Builder graph(weights.layout(), options);
    Tensor x = graph.batch_input("x", DType::f32, {1, kWidth});
    for (const layers::Linear& map : maps) x = map(graph, x);
    graph.add_gradient(x, graph.batch_input("d_out", DType::f32, {1, kWidth}));
    return graph.finish();
  }

  std::vector<ParameterSpec> specs;
  std::vector<layers::Linear> maps;
};

}  // namespace

TEST_CASE("every row of every parameter is on exactly one rank, and matrices are whole") {
  const Random random(GENERATE(range(0, 20)));
  const int64_t class_multiple = random.below(2, 0) == 0 ? 1 : 128;
  const auto ranks = static_cast<int64_t>(2 + random.below(7, 1));
  const ParameterLayout whole(random_parameters(random), class_multiple, [](const ParameterSpec& spec) {
    return spec.trainable ? std::nullopt : std::optional(DType::i8);
  });
  std::map<std::string, int64_t> held;
  int64_t count = 0;
  for (int64_t rank = 0; rank < ranks; ++rank) {
    const Sharding sharding(whole, class_multiple, {rank, ranks});
    count += sharding.own().count();
    CHECK(sharding.own().trainable_size() > 0);
    for (const Parameter& own : sharding.own().all()) {
      const Parameter& parameter = whole.at(own.name);
      CHECK(own.padded == Shape{sharding.own_rows(parameter).size(), parameter.padded.cols});
      CHECK(own.is_packed() == parameter.is_packed());
      CHECK((own.role != Role::matrix || own.shape == parameter.shape));
      held[own.name] += own.padded.rows;
      int64_t end = 0;
      for (const Sharding::Shard& shard : sharding.shards_of(parameter))
        CHECK(shard.rows.begin == std::exchange(end, shard.rows.end));
    }
  }
  CHECK(count == whole.count());
  for (const Parameter& parameter : whole.all()) CHECK(held[parameter.name] == parameter.padded.rows);
}

TEST_CASE("a deeper sharded model gathers no more at one time") {
  const std::unique_ptr<Backend> backend = make_cpu_backend();
  const auto arena_bytes = [&](int layers) {
    const Stack stack(layers);
    const Weights weights(*backend, stack.specs, DType::f32, nullptr, {0, 2});
    return plan_memory(stack.build(weights), *backend).arena_bytes;
  };
  constexpr int64_t kMatrixBytes = Stack::kWidth * Stack::kWidth * 4;
  CHECK(arena_bytes(40) < arena_bytes(10) + 2 * kMatrixBytes);
  CHECK(arena_bytes(40) < 10 * kMatrixBytes);
}

TEST_CASE("transfers overlap ops, and no op touches memory that is under way") {
  const std::unique_ptr<Backend> backend = make_cpu_backend();
  const Stack stack(12);
  const Weights weights(*backend, stack.specs, DType::f32, nullptr, {GENERATE(0, 1, 2), 3});
  const Graph graph = stack.build(weights);
  const Plan plan = plan_memory(graph, *backend);
  const auto bytes_of_value = [&](int32_t value) -> Range {
    return {plan.offsets[value], plan.offsets[value] + graph.values[value].bytes()};
  };
  size_t overlapped = 0;
  for (size_t point = 0; point + 1 < graph.transfers.size(); ++point) {
    std::vector<TransferPoint::Part> under_way = graph.transfers[point].gathers;
    std::ranges::copy(graph.transfers[point].reduces, std::back_inserter(under_way));
    const Range ops{graph.transfers[point].before_op, graph.transfers[point + 1].before_op};
    overlapped += ops.empty() ? 0 : 1;
    for (int64_t index = ops.begin; index < ops.end; ++index) {
      for_each_operand(graph.ops[index], [&](const Tensor& tensor, op::Access /*access*/) {
        const int32_t used = graph.owner_of(tensor);
        if (graph.values[used].storage != Storage::arena) return;
        for (const TransferPoint::Part& part : under_way)
          CHECK(bytes_of_value(used).overlap(bytes_of_value(part.value)).empty());
      });
    }
  }
  // All but the first wait and the two ends.
  CHECK(overlapped + 4 >= graph.transfers.size());
  CHECK(graph.transfers.back().reduces.empty());
}

}  // namespace dew::test
