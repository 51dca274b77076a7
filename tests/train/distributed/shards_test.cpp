#include <algorithm>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "model/fixture.h"
#include "support/catch.h"
#include "train/step/step_graphs.h"

namespace dew::test {

TEST_CASE("every weight has one owner and Muon's matrices are dealt whole and evenly") {
  const Random random(GENERATE(range(0, 20)));
  std::vector<ParameterSpec> specs;
  for (uint64_t index = 0; index < 40; ++index) {
    const auto side = [&](uint64_t which) {
      return static_cast<int64_t>(7 + 9 * random.fork(which).below(3, index));
    };
    specs.push_back({.name = std::to_string(index),
                     .shape = {side(0), side(1)},
                     .role = static_cast<Role>(random.below(3, index))});
  }
  const ParameterLayout layout(specs, 1);
  const Range all{0, layout.trainable_size()};
  const auto ranks = static_cast<int64_t>(1 + random.below(60, 99));

  std::vector<int> owners(all.size());
  std::vector<int64_t> work(ranks);
  for (int64_t rank = 0; rank < ranks; ++rank) {
    const Shards shards = shards_for({}, layout, {rank, ranks});
    int64_t covered = shards.own_size(all);
    for (const Range others : shards.others_in(all)) covered += others.size() - shards.own_size(others);
    CHECK(covered == all.size());
    for (const Range own : shards.own_in(all))
      std::for_each_n(owners.begin() + own.begin, own.size(), [](int& count) { ++count; });
    for (const Parameter& one : layout.all()) {
      const int64_t own = shards.own_size({one.offset, one.offset + one.shape.size()});
      if (one.role != Role::matrix || own == 0) continue;
      CHECK(own == one.shape.size());
      work[rank] += own * std::min(one.shape.rows, one.shape.cols);
    }
  }
  CHECK(std::ranges::count(owners, 1) == all.size());
  CHECK(std::ranges::max(work) - std::ranges::min(work) <= 25 * 25 * 25);
}

TEST_CASE("shards are aligned and never cut a sparse table inside a row") {
  const Random random(GENERATE(range(0, 40)));
  const auto up_to = [&](uint64_t most, uint64_t index) {
    return static_cast<int64_t>(1 + random.below(most, index));
  };
  std::vector<ParameterSpec> specs;
  for (uint64_t index = 0; index < 6; ++index) {
    specs.push_back({.name = std::to_string(index),
                     .shape = {up_to(300, 2 * index), up_to(70, 2 * index + 1)},
                     .role = index < 3 ? Role::sparse_embedding : static_cast<Role>(index - 3)});
  }
  const ParameterLayout layout(specs, 1);
  const Shards shards = shards_for({.muon = up_to(2, 98) == 1}, layout, {0, 1 + up_to(40, 99)});
  int64_t end = 0;
  for (const Shards::Shard& shard : shards.all_in({0, layout.trainable_size()})) {
    CHECK(std::exchange(end, shard.range.end) == shard.range.begin);
    CHECK(shard.range.begin * size_of(DType::bf16) % kAlignment == 0);
    for (const Parameter& table : layout.all()) {
      const int64_t inside = shard.range.begin - table.offset;
      if (table.role == Role::sparse_embedding && inside > 0 && inside < table.padded.size())
        CHECK(inside % table.padded.cols == 0);
    }
  }
  CHECK(end == layout.trainable_size());
}

TEST_CASE("a gradient is sent once and while backward still runs but never before it is whole") {
  const Fixture fixture(GENERATE("gpt2", "qwen3"));
  const std::unique_ptr<Backend> backend = make_cpu_backend();
  const ListedObjective objective(fixture.model, fixture.rows);
  const Weights weights(*backend, objective.parameters());
  const StepGraphs graphs(objective, weights, {.recompute = GENERATE(false, true), .world = {0, 3}});
  const Graph& pass = graphs.micro_batch;

  std::vector<int64_t> sent_after(weights.layout().trainable_size(), -1);
  int64_t sent_early = 0;
  for (const Transfer& bucket : graphs.in_last_micro_batch) {
    CHECK(bucket.is_awaited == (&bucket == &graphs.in_last_micro_batch.back()));
    for (const Transfer::Part& part : bucket.parts) {
      const Range range = part.shard.range;
      CHECK(std::count(sent_after.begin() + range.begin, sent_after.begin() + range.end, -1) == range.size());
      std::fill_n(sent_after.begin() + range.begin, range.size(), bucket.after_ops);
      if (bucket.after_ops < std::ssize(pass.ops) - 1) sent_early += range.size();
    }
  }
  CHECK(std::ranges::count(sent_after, -1) == 0);
  CHECK(2 * sent_early > std::ssize(sent_after));
  for (int64_t index = 0; index < std::ssize(pass.ops); ++index) {
    for_each_operand(pass.ops[index], [&](const Tensor& tensor, op::Access /*access*/) {
      const Value& value = pass.values[pass.owner_of(tensor)];
      if (value.pool == pools::kGradients) CHECK(index < sent_after[value.offset / sizeof(float)]);
    });
  }
}

TEST_CASE("new weights travel in the compute type, and each arrives before the op that reads it") {
  const Fixture fixture(GENERATE("gpt2", "qwen3"));
  const std::unique_ptr<Backend> backend = make_cpu_backend();
  const ListedObjective objective(fixture.model, fixture.rows);
  const Weights weights(*backend, objective.parameters(), DType::bf16);
  const StepGraphs graphs(objective, weights, {.world = {0, 3}});
  const Graph& pass = graphs.micro_batch;

  std::map<std::string, std::vector<int64_t>> arrived_after;  // by pool
  int64_t in_f32 = 0;
  int64_t overlapped = 0;
  for (size_t index = 0; index < graphs.in_first_pass.size(); index += 2) {
    const Transfer& start = graphs.in_first_pass[index];
    const Transfer& wait = graphs.in_first_pass.at(index + 1);
    CHECK((!start.is_awaited && wait.is_awaited));
    for (const auto& [pool, shard] : start.parts) {
      arrived_after[pool].resize(weights.layout().size(), INT64_MAX);
      std::fill_n(arrived_after[pool].begin() + shard.range.begin, shard.range.size(), wait.after_ops);
      in_f32 += pool == pools::kWeights ? shard.range.size() : 0;
      overlapped += start.after_ops < wait.after_ops ? shard.range.size() : 0;
    }
  }
  CHECK(10 * in_f32 < weights.layout().count());  // the norms
  CHECK(2 * overlapped > weights.layout().count());
  for (int64_t index = 0; index < std::ssize(pass.ops); ++index) {
    for_each_operand(pass.ops[index], [&](const Tensor& tensor, op::Access /*access*/) {
      const Value& value = pass.values[pass.owner_of(tensor)];
      if (value.pool != pools::kWeights && value.pool != pools::kRoundedWeights) return;
      const int64_t first = value.offset / size_of(value.dtype);
      for (const int64_t element : {first, first + value.shape.size() - 1})
        CHECK(arrived_after.at(value.pool)[element] <= index);
    });
  }
}

}  // namespace dew::test
