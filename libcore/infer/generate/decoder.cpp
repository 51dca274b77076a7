#include "infer/generate/decoder.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/parallel.h"
#include "base/units.h"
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

}  // namespace

Decoder::Decoder(LanguageModel& model, int64_t max_logits) : model_(model), max_logits_(max_logits) {}

Decoder::~Decoder() {
  if (!trunk_) return;
  const std::vector<BlockCache> caches = block_caches(trunk_->executor.graph());
  trunk_.reset();
  for (const BlockCache& cache : caches) model_.weights.memory().release(cache.pool);
}

int64_t Decoder::slot_bytes() const {
  const ModelConfig& config = model_.config;
  return 2 * config.layers * config.heads.kv * config.heads.dim *
         size_of(model_.weights.options(1).cache_type());
}

int64_t Decoder::max_slots() const {
  const int64_t free_bytes = model_.weights.backend().traits().memory_bytes - model_.weights.bytes();
  return std::clamp<int64_t>(free_bytes / slot_bytes(), 0, std::numeric_limits<int32_t>::max());
}

void Decoder::check_room(int64_t slots, std::string_view name) const {
  if (slots <= max_slots()) return;
  throw DataError("{}: a cache of {} tokens takes {}, more than the device has free; ask for fewer", name,
                  slots, format_bytes(slots * slot_bytes()));
}

void Decoder::reserve(int64_t slots) {
  if (slots <= slots_) return;
  Builder builder(model_.weights.layout(), model_.weights.options(std::min(slots, kChunkRows)));
  const auto column = [&](const std::string& name) { return builder.batch_input(name, DType::i32, {1, 1}); };
  const Tensor ids = column("ids");
  const AttentionInputs attending{.positions = column("positions"),
                                  .length = std::min(slots, model_.config.context),
                                  .cache_slots = slots,
                                  .cache_starts = column("starts")};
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
                 slots_);
    }
  }
  trunk_ = std::make_unique<Stage>(std::move(graph), hidden, memory);
  chunk_.resize(hidden.size());
  slots_ = slots;
}

void Decoder::copy(int64_t from, int64_t to, int64_t count) {
  if (count < 1 || std::max(from, to) + count > slots_ || std::abs(from - to) < count) {
    throw InternalError("cannot copy {} of {} slots from {} to {}", count, slots_, from, to);
  }
  for (const BlockCache& cache : block_caches(trunk_->executor.graph())) {
    std::byte* pool = cache.address(model_.weights.memory());
    copy_slots(model_.weights.backend(), {cache, pool, from}, {cache, pool, to}, count);
  }
}

void Decoder::check(const Feed& feed) const {
  const int64_t end = feed.position + std::ssize(feed.ids);
  if (feed.ids.empty() || end > model_.config.context || feed.start + end > slots_) {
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
