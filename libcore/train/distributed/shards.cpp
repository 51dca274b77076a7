#include "train/distributed/shards.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "backend/backend.h"
#include "base/arithmetic.h"

namespace dew {
namespace {

constexpr int64_t kShardUnit = kAlignment / size_of(DType::bf16);  // so that every shard is aligned

/// A sparse embedding is updated by rows, so a border inside one moves back to the start of a row.
int64_t on_row_border(const ParameterLayout& layout, int64_t border) {
  for (const Parameter& table : layout.all()) {
    const int64_t inside = border - table.offset;
    if (table.role == Role::sparse_embedding && inside > 0 && inside < table.padded.size())
      return border - inside % std::lcm(table.padded.cols, kShardUnit);
  }
  return border;
}

}  // namespace

Shards::Shards(const ParameterLayout& layout, int64_t whole_end, World world) : world_(world) {
  assign_matrices(layout, whole_end);
  const int64_t units = divide_up(layout.trainable_size() - whole_end, kShardUnit);
  for (int64_t rank = 0; rank < world.size; ++rank)
    add(on_row_border(layout, whole_end + kShardUnit * World{rank, world.size}.share_of(units).end), rank);
}

/// Greedy balancing: the costliest matrices go first, each to the rank with the least work. A rank's matrices
/// of one shape are then made adjacent, so that they still form a stack.
void Shards::assign_matrices(const ParameterLayout& layout, int64_t whole_end) {
  std::vector<Parameter> matrices;
  std::ranges::copy_if(layout.all(), std::back_inserter(matrices),
                       [&](const Parameter& one) { return one.trainable && one.offset < whole_end; });
  std::multimap<int64_t, size_t, std::greater<>> by_cost;
  for (size_t index = 0; index < matrices.size(); ++index) {
    const Shape shape = matrices[index].shape;
    by_cost.emplace(shape.size() * std::min(shape.rows, shape.cols), index);
  }
  std::vector<int64_t> work(world_.size);
  std::vector<int64_t> owners(matrices.size());
  for (const auto& [cost, index] : by_cost) {
    owners[index] = std::ranges::min_element(work) - work.begin();
    work[owners[index]] += cost;
  }
  for (int64_t first = 0, end = 0; first < std::ssize(matrices); first = end) {
    while (end < std::ssize(matrices) && matrices[end].shape == matrices[first].shape) ++end;
    std::sort(owners.begin() + first, owners.begin() + end);
  }
  for (size_t index = 0; index < matrices.size(); ++index)
    add(index + 1 < matrices.size() ? matrices[index + 1].offset : whole_end, owners[index]);
}

void Shards::add(int64_t end, int64_t owner) {
  const int64_t begin = shards_.empty() ? 0 : shards_.back().range.end;
  if (begin == end) return;
  if (shards_.empty() || shards_.back().owner != owner) shards_.push_back({{begin, end}, owner});
  shards_.back().range.end = end;
}

std::vector<Shards::Shard> Shards::all_in(Range range) const {
  std::vector<Shard> found;
  for (const Shard& shard : shards_) {
    if (const Range part = shard.range.overlap(range); !part.empty()) found.push_back({part, shard.owner});
  }
  return found;
}

std::vector<Range> Shards::own_in(Range range) const {
  std::vector<Range> own;
  for (const Shard& shard : all_in(range)) {
    if (shard.owner == world_.rank) own.push_back(shard.range);
  }
  return own;
}

std::vector<Range> Shards::others_in(Range range) const {
  std::vector<Range> others;
  for (const Range own : own_in(range)) {
    if (range.begin < own.begin) others.push_back({range.begin, own.begin});
    range.begin = own.end;
  }
  if (!range.empty()) others.push_back(range);
  return others;
}

int64_t Shards::own_size(Range range) const {
  int64_t size = 0;
  for (const Range own : own_in(range)) size += own.size();
  return size;
}

}  // namespace dew
