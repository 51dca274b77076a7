#include "train/distributed/transfers.h"

#include <algorithm>
#include <map>
#include <set>

namespace dew {
namespace {

// Only the last bucket does not overlap the backward pass, and each costs a launch and a latency.
constexpr int64_t kDefaultBuckets = 12;
constexpr int64_t kMinBucketFloats = 1 << 12;
constexpr int64_t kMaxBucketFloats = 1 << 23;

/// By each trainable parameter's offset: how many ops have run once its gradient is complete.
std::map<int64_t, int64_t> ops_until_complete(const Graph& pass, const ParameterLayout& layout) {
  std::map<int64_t, int64_t> ops;
  for (const Parameter& parameter : layout.all()) {
    if (parameter.trainable) ops[parameter.offset] = 1;
  }
  for (int64_t index = 0; index < std::ssize(pass.ops); ++index) {
    for_each_operand(pass.ops[index], [&](const Tensor& tensor, op::Access /*access*/) {
      const Value& value = pass.values[pass.owner_of(tensor)];
      if (value.pool == pools::kGradients) ops.at(value.offset / size_of(DType::f32)) = index + 1;
    });
  }
  return ops;
}

int64_t bucket_size(const ParameterLayout& layout) {
  return std::clamp(layout.trainable_size() / kDefaultBuckets, kMinBucketFloats, kMaxBucketFloats);
}

struct WeightRead {
  int64_t op = 0;
  std::string pool;
  Range range;
};

/// The first read of each trainable parameter from each pool, in order.
std::vector<WeightRead> first_reads(const Graph& pass, const ParameterLayout& layout) {
  std::multimap<int64_t, int32_t> values;  // by the op
  for (const TransferPoint& point : pass.transfers) {
    for (const TransferPoint::Part& part : point.gathers) {
      if (part.source >= 0) values.emplace(point.before_op, part.source);
    }
  }
  for (int64_t index = 0; index < std::ssize(pass.ops); ++index) {
    for_each_operand(pass.ops[index], [&](const Tensor& tensor, op::Access /*access*/) {
      values.emplace(index, pass.owner_of(tensor));
    });
  }
  std::vector<WeightRead> reads;
  std::set<std::pair<std::string, int64_t>> seen;
  for (const auto& [op, index] : values) {
    const Value& value = pass.values[index];
    if (value.pool != pools::kWeights && value.pool != pools::kRoundedWeights &&
        value.pool != pools::kAverage)
      continue;
    const int64_t offset = value.offset / size_of(value.dtype);
    if (offset < layout.trainable_size() && seen.emplace(value.pool, offset).second)
      reads.push_back({op, value.pool, {offset, offset + value.shape.size()}});
  }
  return reads;
}

}  // namespace

void Transfer::add(const std::string& pool, const std::vector<Shards::Shard>& shards) {
  for (const Shards::Shard& shard : shards) {
    Shards::Shard* last = parts.empty() || parts.back().pool != pool ? nullptr : &parts.back().shard;
    if (last != nullptr && last->owner == shard.owner && last->range.end == shard.range.begin) {
      last->range.end = shard.range.end;
    } else {
      parts.push_back({pool, shard});
    }
  }
}

void Transfer::start(Memory& memory) const {
  std::vector<Bucket> buckets;
  for (const auto& [pool, shard] : parts) {
    const int64_t size = size_of(pool == pools::kRoundedWeights ? DType::bf16 : DType::f32);
    buckets.push_back({.data = memory.pool(pool, shard.range.end * size) + shard.range.begin * size,
                       .bytes = shard.range.size() * size,
                       .owner = shard.owner});
  }
  Collectives& collectives = memory.peers()->collectives();
  if (!buckets.empty())
    kind == Kind::reduce ? collectives.start_reduce(axis, buckets)
                         : collectives.start_broadcast(axis, buckets);
  if (is_awaited) collectives.join();
}

std::vector<Transfer> gradient_buckets(const Graph& pass, const ParameterLayout& layout,
                                       const Shards& shards) {
  const std::map<int64_t, int64_t> ops = ops_until_complete(pass, layout);
  std::multimap<int64_t, Range> in_turn;
  for (auto one = ops.begin(); one != ops.end(); ++one) {
    const auto next = std::next(one);
    in_turn.emplace(one->second,
                    Range{one->first, next == ops.end() ? layout.trainable_size() : next->first});
  }
  const int64_t enough = bucket_size(layout);

  std::vector<Transfer> buckets;
  std::map<int64_t, Range> waiting;  // in buffer order, so that neighbours join
  int64_t floats = 0;
  const auto close = [&](int64_t after_ops, bool is_last) {
    Transfer& bucket = buckets.emplace_back(Transfer{.after_ops = after_ops, .is_awaited = is_last});
    for (const auto& [begin, range] : waiting) bucket.add(pools::kGradients, shards.all_in(range));
    waiting.clear();
    floats = 0;
  };
  for (const auto& [after_ops, range] : in_turn) {
    waiting[range.begin] = range;
    if ((floats += range.size()) >= enough) close(after_ops, /*is_last=*/false);
  }
  close(std::ssize(pass.ops), /*is_last=*/true);
  return buckets;
}

std::vector<Transfer> weight_buckets(const Graph& pass, const ParameterLayout& layout, const Shards& shards) {
  const std::vector<WeightRead> reads = first_reads(pass, layout);
  std::vector<Transfer> transfers;
  int64_t start = 0;
  for (auto read = reads.begin(); read != reads.end();) {
    Transfer bucket{.after_ops = start, .kind = Transfer::Kind::broadcast, .is_awaited = false};
    start = read->op;
    for (int64_t size = 0; read != reads.end() && size < bucket_size(layout); ++read) {
      bucket.add(read->pool, shards.all_in(read->range));
      size += read->range.size();
    }
    transfers.push_back(std::move(bucket));
    transfers.push_back({.after_ops = start});  // only waits
  }
  return transfers;
}

std::vector<Transfer> all_reduce(int64_t after_ops, const std::vector<Transfer::Part>& parts,
                                 const Mesh& mesh) {
  std::vector<Transfer> transfers;
  for (const Mesh::Axis axis : {Mesh::Axis::shards, Mesh::Axis::replicas}) {
    if (mesh.along(axis).size == 1) continue;
    transfers.insert(transfers.begin(), {.after_ops = after_ops, .parts = parts, .axis = axis});
    transfers.push_back(
        {.after_ops = after_ops, .kind = Transfer::Kind::broadcast, .parts = parts, .axis = axis});
  }
  return transfers;
}

}  // namespace dew
