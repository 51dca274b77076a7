#define HWY_TARGET_INCLUDE "backend/cpu/decode_attention.cpp"
#include "backend/cpu/per_target-inl.h"

#include "backend/cpu/exp-inl.h"
#include "backend/cpu/product-inl.h"
#include "base/parallel.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

// A tile is the queries that share a key head, in some neighbouring rows of one sequence. Each query's
// softmax covers its own keys alone, and other keys weigh exactly 0, so no tile changes a row's bits.

constexpr int64_t kTileQueries = 48;
/// These keys, or their values, stay in the first-level cache while the queries pass.
constexpr int64_t kKeys = 64;
static_assert(op::DecodeAttention::kRingMultiple % kKeys == 0);

int64_t max_tile_rows(const op::DecodeAttention& op) {
  return std::max<int64_t>(1, kTileQueries / op.heads.group());
}

/// A thread's scratch memory.
struct Buffers {
  Rows<float> queries, out;  // [queries, dim]
  Rows<float> transposed;    // [dim, kKeys]
  Rows<float> widened;       // [kKeys, dim]
  float* scores = nullptr;   // [queries, keys]
  int64_t floats = 0;

  Buffers(const op::DecodeAttention& op, float* scratch) {
    ScratchParts parts(scratch);
    const int64_t most = std::min(op.qkv.rows, max_tile_rows(op)) * op.heads.group();
    for (Rows<float>* part : {&queries, &out}) *part = parts.take(most, op.heads.dim);
    transposed = parts.take(op.heads.dim, kKeys);
    scores = parts.take(most, score_stride(op.slots())).data;
    widened = parts.take(kKeys, op.heads.dim);
    floats = parts.floats();
  }

  /// An odd number of cache lines, so that rows do not crowd into a few cache sets.
  static int64_t score_stride(int64_t keys) {
    return (divide_up(keys, kCacheLineFloats) | 1) * kCacheLineFloats;
  }
};

template <class T, class Cached>
void store_row(const op::DecodeAttention& op, int64_t row) {
  const T* qkv = rows_of<T>(op.qkv)[row];
  const int64_t slot = op.starts.as<int32_t>()[row] + op.slot_of(op.positions.as<int32_t>()[row]);
  for (int64_t head = 0; head < op.heads.kv; ++head) {
    copy_row(qkv + op.heads.key_offset(head), rows_of<Cached>(op.keys)[head * op.slots() + slot],
             op.heads.dim);
    copy_row(qkv + op.heads.value_offset(head), rows_of<Cached>(op.values)[head * op.slots() + slot],
             op.heads.dim);
  }
}

/// Prefetches `count` of the KV cache's rows. A product reads a block out of order, which defeats the
/// hardware prefetcher, and the model's weights have evicted the rows since the last token.
void prefetch_block(const Tensor& cache, int64_t slot, int64_t count) {
  const float* rows = rows_of(cache)[slot];
  for (int64_t at = 0; at < count * cache.cols; at += kCacheLineFloats) prefetch(rows, at);
}

/// The keys that a tile sees: `count` positions from `first` on.
struct SeenKeys {
  const op::DecodeAttention& op;
  int64_t start = 0;  // the sequence's row in the cache
  int64_t first = 0;
  int64_t count = 0;

  int64_t slot(int64_t key) const { return start + op.slot_of(first + key); }
  /// Blocks end at multiples of kKeys in the sequence, so a row's sum is the same in every tile, and no block
  /// wraps around a ring.
  int64_t block_from(int64_t key) const { return std::min(kKeys - (first + key) % kKeys, count - key); }
};

/// Up to kKeys of the cache's rows, from `slot` on, as f32.
Rows<const float> block_of(const Tensor& cache, int64_t slot, int64_t count, const Buffers& buffers) {
  if (cache.dtype == DType::f32) return rows_of(cache).from(slot, 0);
  copy_row(rows_of<Bf16>(cache)[slot], buffers.widened.data, count * cache.cols);
  return buffers.widened;
}

void score(const Buffers& buffers, const SeenKeys& seen, int64_t queries, Rows<float> scores) {
  const int64_t dim = seen.op.heads.dim;
  const Left a = Left::plain(buffers.queries);
  const Result result{.out = scores, .alpha = seen.op.scoring.scale_for(seen.op.heads)};
  for (int64_t key = 0; key < seen.count; key += seen.block_from(key)) {
    const Extent some{queries, seen.block_from(key), dim};
    const Rows<const float> block = block_of(seen.op.keys, seen.slot(key), some.cols, buffers);
    if (queries <= kFewRows) {
      multiply_transposed(a, block, result.from(0, key), some, 2 * kLanes * dim);
    } else {
      transpose(block, {some.cols, dim}, buffers.transposed);
      multiply(a, Right::plain(buffers.transposed), result.from(0, key), some);
    }
  }
}

template <class T>
void attend(const op::DecodeAttention& op, int64_t row, int64_t rows, int64_t kv_head,
            const Buffers& buffers) {
  const int64_t dim = op.heads.dim;
  const int64_t group = op.heads.group();
  const int64_t width = group * dim;
  const int64_t queries = rows * group;
  const int32_t* positions = op.positions.as<int32_t>() + row;
  const auto [earliest, latest] = std::minmax_element(positions, positions + rows);
  const int64_t skipped = op::window_first(*earliest, op.window);  // keys that no row of the tile sees
  const int64_t count = int64_t{*latest} + 1 - skipped;
  const SeenKeys keys{op, kv_head * op.slots() + op.starts.as<int32_t>()[row], skipped, count};
  const Rows<float> scores{buffers.scores, Buffers::score_stride(count)};
  const bool streams = queries <= kFewRows && op.keys.dtype == DType::f32;

  if (streams) prefetch_block(op.keys, keys.slot(0), std::min(count, 2 * kLanes));
  for (int64_t i = 0; i < rows; ++i)
    copy_row(rows_of<T>(op.qkv)[row + i] + kv_head * width, buffers.queries[i * group], width);
  score(buffers, keys, queries, scores);
  for (int64_t query = 0; query < queries; ++query) {
    const int64_t position = positions[query / group];
    const int64_t masked = op::window_first(position, op.window) - skipped;
    const int64_t seen = position + 1 - skipped - masked;
    float* own = std::fill_n(scores[query], masked, 0.F);
    if (op.scoring.cap > 0) soft_cap(own, seen, op.scoring.cap);
    scale_row(own, 1 / sum_exp(own, largest(own, seen), own, seen), own, seen);
    std::fill(own + seen, scores[query] + count, 0.F);
  }
  for (int64_t key = 0, some = 0; key < count; key += some) {
    some = keys.block_from(key);
    if (streams) prefetch_block(op.values, keys.slot(key), some);
    multiply(Left::plain(scores.from(0, key)),
             Right::plain(block_of(op.values, keys.slot(key), some, buffers)),
             {.out = buffers.out, .addend = key == 0 ? Rows<float>() : buffers.out}, {queries, dim, some});
  }
  for (int64_t i = 0; i < rows; ++i)
    copy_row(buffers.out[i * group], rows_of<T>(op.out)[row + i] + kv_head * width, width);
}

}  // namespace

int64_t scratch_floats(const op::DecodeAttention& op) {
  return Buffers(op, nullptr).floats;
}

void run(const op::DecodeAttention& op, const Context& context) {
  const int64_t rows = op.qkv.rows;
  const bool in_f32 = op.qkv.dtype == DType::f32;
  const auto store = !in_f32                       ? store_row<Bf16, Bf16>
                     : op.keys.dtype == DType::f32 ? store_row<float, float>
                                                   : store_row<float, Bf16>;
  for_rows(op.qkv.shape(), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) store(op, row);
  });
  constexpr int64_t kTasksEach = 4;
  const int64_t step =
      std::clamp<int64_t>(rows * op.heads.kv / (kTasksEach * thread_count()), 1, max_tile_rows(op));
  const int64_t blocks = divide_up(rows, step);
  const int32_t* starts = op.starts.as<int32_t>();
  for_tasks(op.heads.kv * blocks, [&](int64_t task) {
    const Buffers buffers(op, context.thread_scratch());
    const int64_t end = std::min(rows, (task % blocks + 1) * step);
    for (int64_t row = task % blocks * step, next = row; row < end; row = next) {
      while (next < end && starts[next] == starts[row]) ++next;
      (in_f32 ? attend<float> : attend<Bf16>)(op, row, next - row, task / blocks, buffers);
    }
  });
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
