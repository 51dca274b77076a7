#include "graph/sharding.h"

#include <algorithm>
#include <numeric>

#include "backend/backend.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace dew {

Sharding::Sharding(const ParameterLayout& whole, int64_t class_multiple, World group)
    : group_(group), totals_(group.size) {
  for (const Parameter& one : whole.all()) {
    if (one.role == Role::matrix) largest_matrix_ = std::max(largest_matrix_, one.padded.size());
  }
  // So that each shard is aligned, starts a panel, and needs no padding unless it is the last.
  const int64_t row_multiple = std::lcm(kAlignment / size_of(DType::bf16), class_multiple);
  assign(whole, /*trainable=*/true, row_multiple);
  if (const int64_t busy = group.size - std::ranges::count(totals_, 0); busy < group.size)
    throw UsageError("mesh.fsdp is {}, but the trained weights make only {} shards; lower it", group.size,
                     busy);
  assign(whole, /*trainable=*/false, row_multiple);
  own_ = lay_out(whole, class_multiple);
}

/// Greedy balancing: the largest go first, each to the rank that has the least.
void Sharding::assign(const ParameterLayout& whole, bool trainable, int64_t row_multiple) {
  std::multimap<int64_t, const Parameter*, std::greater<>> by_size;
  for (const Parameter& one : whole.all()) {
    if (one.trainable == trainable) by_size.emplace(one.padded.size(), &one);
  }
  std::vector<int64_t> loads(group_.size);
  for (const auto& [size, parameter] : by_size) {
    const Shape shape = parameter->padded;
    const int64_t units = divide_up(parameter->shape.rows, row_multiple);
    const int64_t count = size > largest_matrix_ ? std::min(units, group_.size) : 1;
    std::vector<int64_t> owners(group_.size);
    std::iota(owners.begin(), owners.end(), 0);
    std::ranges::stable_sort(owners, {}, [&](int64_t rank) { return loads[rank]; });
    for (int64_t index = 0; index < count; ++index) {
      const Range share = World{index, count}.share_of(units);
      const Range rows{share.begin * row_multiple, std::min(share.end * row_multiple, shape.rows)};
      shards_[parameter->name].push_back({rows, owners[index]});
      loads[owners[index]] += rows.size() * shape.cols;
    }
  }
  std::ranges::transform(totals_, loads, totals_.begin(), std::plus());
}

ParameterLayout Sharding::lay_out(const ParameterLayout& whole, int64_t class_multiple) const {
  std::vector<ParameterSpec> specs;
  for (const Parameter& one : whole.all()) {
    const Range rows = own_rows(one).overlap({0, one.shape.rows});
    if (!rows.empty()) specs.emplace_back(one).shape.rows = rows.size();
  }
  return {specs, class_multiple, [&](const ParameterSpec& spec) -> std::optional<DType> {
            const Parameter& one = whole.at(spec.name);
            return one.is_packed() ? std::optional(one.panels.values.dtype) : std::nullopt;
          }};
}

Range Sharding::own_rows(const Parameter& parameter) const {
  const std::vector<Shard>& shards = shards_of(parameter);
  const auto own = std::ranges::find(shards, group_.rank, &Shard::owner);
  return own == shards.end() ? Range{} : own->rows;
}

int64_t Sharding::fullest_rank() const {
  return std::ranges::max_element(totals_) - totals_.begin();
}

}  // namespace dew
