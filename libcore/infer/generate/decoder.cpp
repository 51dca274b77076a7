#include "infer/generate/decoder.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/units.h"
#include "graph/logits.h"
#include "infer/generate/logit_scans.h"
#include "model/text_transformer.h"

namespace dew {
namespace {

/// One block's keys and values, each [kv heads * slots, dim], in the pool that they share.
struct BlockCache {
  std::string pool;
  int64_t pool_bytes = 0;
  op::DecodeAttention op;
  int64_t keys_offset = 0;
  int64_t values_offset = 0;

  int64_t own(Decoder::Slots slots) const { return op.ring > 0 ? slots.ring : slots.full; }
  std::byte* address(Memory& memory) const { return memory.pool(pool, pool_bytes); }
};

std::vector<BlockCache> block_caches(const Graph& graph) {
  std::vector<BlockCache> caches;
  for (const Op& any : graph.ops) {
    const auto* op = std::get_if<op::DecodeAttention>(&any);
    if (op == nullptr) continue;
    const Value& keys = graph.values[op->keys.value];
    caches.push_back(
        {keys.pool, graph.pool_bytes.at(keys.pool), *op, keys.offset, graph.values[op->values.value].offset});
  }
  return caches;
}

/// A slot in a block's cache, whose buffer is at `pool`.
struct Place {
  const BlockCache& cache;
  std::byte* pool;
  int64_t slot = 0;

  Tensor rows(int64_t offset, int64_t head, int64_t count) const {
    const Tensor& keys = cache.op.keys;
    const int64_t first = head * cache.op.slots() + slot;
    return {pool + offset + first * keys.cols * size_of(keys.dtype), keys.dtype, count, keys.cols};
  }
  Tensor keys(int64_t head, int64_t count) const { return rows(cache.keys_offset, head, count); }
  Tensor values(int64_t head, int64_t count) const { return rows(cache.values_offset, head, count); }
};

void copy_slots(Backend& backend, const Place& from, const Place& to, int64_t count) {
  std::vector<Op> ops;
  for (int64_t head = 0; head < from.cache.op.heads.kv; ++head) {
    ops.emplace_back(op::Copy{.x = from.keys(head, count), .out = to.keys(head, count)});
    ops.emplace_back(op::Copy{.x = from.values(head, count), .out = to.values(head, count)});
  }
  const std::unique_ptr<Program> program = backend.prepare(std::move(ops), nullptr);
  program->run();
  std::byte any{};
  backend.download(std::span(&any, 1), to.pool);  // to wait for the back end
}

/// A ring holds the windows of a whole chunk of rows. 0 where it would be no shorter than the context.
int64_t ring_for(const ModelConfig& config) {
  const int64_t ring = round_up(config.window + Decoder::kChunkRows, op::DecodeAttention::kRingMultiple);
  return config.window > 0 && ring < config.context ? ring : 0;
}

}  // namespace

Decoder::Decoder(LanguageModel& model, int64_t max_logits, bool has_rings)
    : model_(model), max_logits_(max_logits), ring_(has_rings ? ring_for(model.config) : 0) {}

Decoder::~Decoder() {
  if (!trunk_) return;
  const std::vector<BlockCache> caches = block_caches(trunk_->executor.graph());
  trunk_.reset();
  for (const BlockCache& cache : caches) model_.weights.memory().release(cache.pool);
}

int64_t Decoder::bytes_of(Slots slots) const {
  const ModelConfig& config = model_.config;
  int64_t total = 0;
  for (int64_t layer = 0; layer < config.layers; ++layer)
    total += ring_ > 0 && config.layer(layer).window > 0 ? slots.ring : slots.full;
  return 2 * total * config.heads.kv * config.heads.dim * size_of(model_.weights.options(1).cache_type());
}

int64_t Decoder::free_bytes() const {
  return model_.weights.backend().traits().memory_bytes - model_.weights.bytes();
}

int64_t Decoder::max_slots() const {
  return std::clamp<int64_t>(free_bytes() / bytes_of({1, 1}), 0, std::numeric_limits<int32_t>::max());
}

void Decoder::check_room(int64_t length, std::string_view name) const {
  const int64_t bytes = bytes_of(slots_for(length));
  if (bytes <= free_bytes()) return;
  throw DataError("{}: a cache of {} tokens takes {}, more than the device has free; ask for fewer", name,
                  length, format_bytes(bytes));
}

void Decoder::reserve(int64_t slots, int64_t ring_slots) {
  if (slots <= slots_.full && ring_slots <= slots_.ring) return;
  const Slots wanted{std::max(slots, slots_.full), std::max(ring_slots, slots_.ring)};
  Builder builder(model_.weights.layout(), model_.weights.options(std::min(wanted.full, kChunkRows)));
  const auto column = [&](const std::string& name) { return builder.batch_input(name, DType::i32, {1, 1}); };
  const Tensor ids = column("ids");
  const AttentionInputs attending{.positions = column("positions"),
                                  .length = std::min(wanted.full, model_.config.context),
                                  .bounds = builder.batch_input("bounds", DType::i32, {1, 2}),
                                  .cache_slots = wanted.full,
                                  .cache_starts = column("starts"),
                                  .ring = ring_,
                                  .ring_slots = wanted.ring,
                                  .ring_starts = column("ring_starts")};
  const Tensor hidden =
      builder.output(layers::cast(builder, model_.network(builder, ids, attending), DType::f32));
  Graph graph = builder.finish();

  Memory& memory = model_.weights.memory();
  if (trunk_) {
    // A block at a time, so that two whole caches never exist.
    const std::vector<BlockCache> before = block_caches(trunk_->executor.graph());
    const std::vector<BlockCache> after = block_caches(graph);
    trunk_.reset();
    for (size_t block = 0; block < before.size(); ++block) {
      const Buffer old = memory.release(before[block].pool);
      copy_slots(memory.backend(), {before[block], old.get()}, {after[block], after[block].address(memory)},
                 before[block].own(slots_));
    }
  }
  trunk_ = std::make_unique<Stage>(std::move(graph), hidden, memory);
  chunk_.resize(hidden.size());
  slots_ = wanted;
}

void Decoder::copy(Slots from, Slots to, int64_t length) {
  for (const BlockCache& cache : block_caches(trunk_->executor.graph())) {
    std::byte* pool = cache.address(model_.weights.memory());
    const Place source{cache, pool, cache.own(from)};
    const Place target{cache, pool, cache.own(to)};
    const int64_t count = cache.own(slots_for(length));
    if (count < 1 || std::max(source.slot, target.slot) + count > cache.own(slots_) ||
        std::abs(source.slot - target.slot) < count) {
      throw InternalError("cannot copy {} of {} slots from {} to {}", count, cache.own(slots_), source.slot,
                          target.slot);
    }
    copy_slots(model_.weights.backend(), source, target, count);
  }
}

void Decoder::check(const Feed& feed) const {
  const int64_t end = feed.position + std::ssize(feed.ids);
  if (feed.ids.empty() || end > model_.config.context || feed.start + end > slots_.full ||
      feed.ring_start + slots_for(end).ring > slots_.ring) {
    throw InternalError("positions {} to {} from slot {} are not in the cache", feed.position, end,
                        feed.start);
  }
}

std::span<const float> Decoder::hidden_states(std::span<const Feed> feeds) {
  for (const Feed& feed : feeds) check(feed);
  const int64_t width = model_.config.width;
  const std::span<TokenId> ids = trunk_->inputs.get<TokenId>("ids");
  const std::span<int32_t> positions = trunk_->inputs.get<int32_t>("positions");
  const std::span<int32_t> starts = trunk_->inputs.get<int32_t>("starts");
  const std::span<int32_t> ring_starts = trunk_->inputs.get<int32_t>("ring_starts");
  const std::span<int32_t> bounds = trunk_->inputs.get<int32_t>("bounds");
  hidden_.clear();
  int64_t rows = 0;
  std::vector<int64_t> output_rows;  // of this chunk
  const auto run_chunk = [&] {
    trunk_->executor.run(trunk_->inputs, rows);
    if (!output_rows.empty())
      trunk_->executor.download(trunk_->output, std::span(chunk_).first(rows * width));
    for (const int64_t row : output_rows) {
      hidden_.insert(hidden_.end(), chunk_.begin() + row * width, chunk_.begin() + (row + 1) * width);
    }
    output_rows.clear();
    rows = 0;
  };
  for (const Feed& feed : feeds) {
    for (int64_t index = 0; index < std::ssize(feed.ids); ++index, ++rows) {
      if (rows == trunk_->output.rows) run_chunk();
      ids[rows] = feed.ids[index];
      positions[rows] = static_cast<int32_t>(feed.position + index);
      starts[rows] = static_cast<int32_t>(feed.start);
      ring_starts[rows] = static_cast<int32_t>(feed.ring_start);
      bounds[2 * rows] = 0;
      bounds[2 * rows + 1] = static_cast<int32_t>(feed.position + std::ssize(feed.ids) + feed.later);
      if (index >= std::ssize(feed.ids) - feed.outputs) output_rows.push_back(rows);
    }
  }
  run_chunk();
  return hidden_;
}

void Decoder::build_head() {
  Builder graph(model_.weights.layout(), model_.weights.options(max_logits_));
  const Tensor hidden = layers::cast(graph, graph.batch_input("hidden", DType::f32, {1, model_.config.width}),
                                     model_.weights.compute());
  const Tensor logits = graph.output(layers::logits(graph, "logits", hidden, model_.network.head(graph)));
  head_ = std::make_unique<Stage>(graph.finish(), logits, model_.weights.memory());
}

void Decoder::run(std::span<const Feed> feeds) {
  const int64_t rows = std::ssize(hidden_states(feeds)) / model_.config.width;
  if (rows == 0) return;
  if (rows > max_logits_) throw InternalError("{} outputs are more than {}", rows, max_logits_);
  if (!head_) build_head();
  std::ranges::copy(hidden_, head_->inputs.get<float>("hidden").begin());
  head_->executor.run(head_->inputs, rows);
  logits_.resize(rows * head_->output.cols);
  head_->executor.download(head_->output, std::span(logits_));
  parallel_for(rows, [&](int64_t row) {
    if (all_finite(logits(row))) return;
    throw DataError("{}: the model's logits hold NaN or infinity; use an earlier checkpoint", model_.name);
  });
}

std::span<const float> Decoder::logits(size_t index) const {
  return std::span(logits_).subspan(index * head_->output.cols, model_.config.vocab_size);
}

}  // namespace dew
