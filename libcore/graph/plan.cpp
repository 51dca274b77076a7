#include "graph/plan.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/arithmetic.h"

namespace dew {
namespace {

/// A best-fit allocator that grows only if no gap fits.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t take(int64_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      const bool ends_in_gap = !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_;
      best = ends_in_gap ? std::prev(gaps_.end()) : gaps_.emplace(size_, 0).first;
      best->second = bytes;
      size_ = best->first + bytes;
    }
    const auto [offset, length] = *best;
    gaps_.erase(best);
    if (length > bytes) gaps_.emplace(offset + bytes, length - bytes);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    const auto gap = gaps_.emplace(offset, bytes).first;
    join_with_next(gap);
    if (gap != gaps_.begin()) join_with_next(std::prev(gap));
  }

 private:
  using Gaps = std::map<int64_t, int64_t>;  // offset to length

  void join_with_next(Gaps::iterator gap) {
    const auto next = std::next(gap);
    if (next == gaps_.end() || gap->first + gap->second != next->first) return;
    gap->second += next->second;
    gaps_.erase(next);
  }

  Gaps gaps_;
  int64_t size_ = 0;
};

/// The values that are in use together: those of each op, and between ops those of two transfer points, since
/// a transfer lasts from one to the next.
std::vector<std::vector<int32_t>> uses_in_order(const Graph& graph) {
  std::vector<std::vector<int32_t>> uses;
  std::vector<int32_t> under_way;
  auto point = graph.transfers.begin();
  for (int64_t index = 0; index <= std::ssize(graph.ops); ++index) {
    for (; point != graph.transfers.end() && point->before_op == index; ++point) {
      uses.push_back(std::exchange(under_way, {}));
      for (const auto* parts : {&point->gathers, &point->reduces})
        std::ranges::transform(*parts, std::back_inserter(under_way), &TransferPoint::Part::value);
      uses.push_back(under_way);
    }
    if (index == std::ssize(graph.ops)) break;
    std::vector<int32_t>& operands = uses.emplace_back();
    for_each_operand(graph.ops[index], [&](const Tensor& tensor, op::Access /*access*/) {
      operands.push_back(graph.owner_of(tensor));
    });
  }
  return uses;
}

}  // namespace

Plan plan_memory(const Graph& graph, const Backend& backend) {
  constexpr int64_t kUnplaced = -1;
  const std::vector<std::vector<int32_t>> uses = uses_in_order(graph);
  std::vector<int> uses_left(graph.values.size());
  for (const std::vector<int32_t>& together : uses) {
    for (const int32_t value : together) ++uses_left[value];
  }

  Plan plan{.offsets = std::vector(graph.values.size(), kUnplaced)};
  Arena arena;
  const auto padded_bytes = [&](int32_t value) { return round_up(graph.values[value].bytes(), kAlignment); };
  for (const std::vector<int32_t>& together : uses) {
    // An op's results are placed before its operands are freed, so the two never overlap.
    for (const int32_t value : together) {
      const Storage storage = graph.values[value].storage;
      if ((storage == Storage::arena || storage == Storage::output) && plan.offsets[value] == kUnplaced)
        plan.offsets[value] = arena.take(padded_bytes(value));
    }
    for (const int32_t value : together) {
      if (--uses_left[value] == 0 && graph.values[value].storage == Storage::arena)
        arena.give_back(plan.offsets[value], padded_bytes(value));
    }
  }
  for (const Op& op : graph.ops)
    plan.workspace_bytes = std::max(plan.workspace_bytes, backend.workspace_bytes(op));
  plan.arena_bytes = arena.size();
  return plan;
}

}  // namespace dew
