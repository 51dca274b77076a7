#include "train/distributed/sharded_state.h"

#include <algorithm>
#include <memory>

#include "train/run/snapshot.h"

namespace dew {
namespace {

constexpr int64_t kFloatBytes = size_of(DType::f32);
/// 16 MB, which is all that a restore takes beside the pools.
constexpr int64_t kRestoredAtOnce = kChunkValues / 4;

}  // namespace

ShardedState::ShardedState(Weights& weights, const TrainConfig& config, Ranks& ranks)
    : weights_(weights), ranks_(ranks) {
  const ParameterLayout& layout = weights.held();
  const Mesh mesh{ranks.world(), weights.shard_group().size};
  const Shards shards = shards_for(config.optimizer, layout, mesh.along(Mesh::Axis::replicas));
  const std::vector<OptimizerState> states = optimizer_state(config.optimizer, layout);
  std::vector<Run> own_runs;
  for (const Snapshot::Place& place : Snapshot::places_of(weights.layout(), config)) {
    const Parameter& whole = *place.parameter;
    const size_t tensor = entries_.size();
    entries_.push_back({.name = place.name,
                        .dtype = "F32",
                        .shape = whole.dimensions(),
                        .bytes = whole.shape.size() * kFloatBytes});
    const auto state = std::ranges::find(states, place.pool, &OptimizerState::pool);
    const bool is_replicated = state == states.end();
    const int64_t replicated_size = place.pool == pools::kWeights ? layout.size() : layout.trainable_size();
    pools_.push_back({place.pool, is_replicated ? replicated_size : state->pool_size(shards)});
    if (!layout.has(whole.name)) continue;

    const Parameter& held = layout.at(whole.name);
    const auto run_of = [&](Range flat) -> Run {
      const int64_t first = weights.first_held_row(whole) * whole.shape.cols + flat.begin - held.offset;
      return {tensor,
              {first, first + flat.size()},
              is_replicated ? flat.begin : state->place_of(flat.begin, shards),
              ranks.world().rank};
    };
    const Range flat{held.offset, held.offset + held.shape.size()};
    if (is_replicated) held_.push_back(run_of(flat));
    for (const Range own : shards.own_in(flat)) {
      own_runs.push_back(run_of(own));
      if (!is_replicated) held_.push_back(run_of(own));
    }
  }
  updated_.resize(entries_.size());
  for (const std::string& bytes : ranks.exchange(bytes_of(std::span(own_runs)))) {
    std::vector<Run> runs(bytes.size() / sizeof(Run));
    bytes.copy(writable_bytes_of(std::span(runs)).data(), bytes.size());
    for (const Run& run : runs) updated_[run.tensor].push_back(run);
  }
}

std::byte* ShardedState::address_of(const Run& run, int64_t element) {
  const Pool& pool = pools_[run.tensor];
  return weights_.memory().pool(pool.name, pool.size * kFloatBytes) +
         (run.place + element - run.range.begin) * kFloatBytes;
}

RemoteTensors ShardedState::tensors() {
  return {entries_, [this](const TensorChunk::Part& part, std::span<float> values) {
            ranks_.call_workers(bytes_of(std::span(&part, 1)));
            gather_on_lead(part, values);
          }};
}

RemoteTensors ShardedState::copy() {
  const RemoteTensors distant = tensors();
  const auto copies = std::make_shared<std::vector<std::vector<float>>>();
  for (const TensorEntry& entry : entries_) {
    const TensorChunk::Part whole{.tensor = copies->size(), .count = entry.elements()};
    distant.fetch(whole, copies->emplace_back(whole.count));
  }
  return {entries_, [copies](const TensorChunk::Part& part, std::span<float> values) {
            std::copy_n((*copies)[part.tensor].begin() + part.first, part.count, values.begin());
          }};
}

void ShardedState::serve(std::string_view request) {
  TensorChunk::Part part;
  request.copy(writable_bytes_of(std::span(&part, 1)).data(), sizeof part);
  gather_on_lead(part, {});
}

/// Only the lead has `values`.
void ShardedState::gather_on_lead(const TensorChunk::Part& part, std::span<float> values) {
  std::vector<float> outgoing;
  for (const Run& run : updated_[part.tensor]) {
    const Range wanted = run.range.overlap({part.first, part.first + part.count});
    const bool is_own = run.rank == ranks_.world().rank;
    if (wanted.empty() || !(is_own || ranks_.leads())) continue;
    if (!ranks_.leads()) outgoing.resize(wanted.size());
    const std::span<float> piece =
        ranks_.leads() ? values.subspan(wanted.begin - part.first, wanted.size()) : std::span(outgoing);
    if (is_own) weights_.backend().download(std::as_writable_bytes(piece), address_of(run, wanted.begin));
    ranks_.send_to_lead(piece, run.rank);
  }
}

void ShardedState::restore(const Checkpoint& checkpoint) {
  const TensorSource source = checkpoint.source(entries_);
  // Runs are read together, since each read decompresses whole frames.
  TensorChunk chunk;
  std::vector<std::byte*> destinations;
  std::vector<float> values;
  const auto read_chunk = [&] {
    source.read(chunk, values);
    for (size_t index = 0; index < chunk.parts.size(); ++index) {
      const TensorChunk::Part& part = chunk.parts[index];
      weights_.backend().upload(destinations[index],
                                std::as_bytes(std::span(values).subspan(part.place, part.count)));
    }
    chunk = {};
    destinations.clear();
  };
  for (const Run& run : held_) {
    for (int64_t first = run.range.begin; first < run.range.end;) {
      const int64_t count = std::min(run.range.end - first, kRestoredAtOnce - chunk.values);
      chunk.parts.push_back({.tensor = run.tensor, .first = first, .place = chunk.values, .count = count});
      destinations.push_back(address_of(run, first));
      first += count;
      if ((chunk.values += count) == kRestoredAtOnce) read_chunk();
    }
  }
  if (chunk.values > 0) read_chunk();
  weights_.round_masters();
}

}  // namespace dew
