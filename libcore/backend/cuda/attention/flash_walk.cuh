#pragma once

// What the flash kernels share. Each warp of a block owns some rows of one head, queries or keys, and the
// block walks in steps over the tiles of the other kind that those rows meet.

#include <algorithm>
#include <climits>
#include <cmath>
#include <initializer_list>
#include <numbers>

#include "backend/cuda/attention/flash.h"
#include "backend/cuda/attention/flash_tiles.cuh"
#include "base/arithmetic.h"

namespace dew::cuda::flash {

constexpr float kLog2E = std::numbers::log2e_v<float>;
constexpr size_t kMaxSharedBytes = 99 << 10;  // for a block on sm_86 and sm_89, which allow the least

/// Positions in a sequence.
struct Range {
  int first;
  int end;

  /// The empty range: enclosing() ignores it, and it meets nothing.
  static __device__ Range none() { return {INT_MAX, 0}; }

  __device__ bool holds(int position) const { return first <= position && position < end; }
  /// Which of 32 positions it holds.
  __device__ uint32_t bits_from(int position) const {
    const auto below = [&](int limit) {
      return static_cast<uint32_t>((uint64_t{1} << std::clamp(limit - position, 0, 32)) - 1);
    };
    return below(end) & ~below(first);
  }
  __device__ bool meets(Range other) const { return first < other.end && other.first < end; }
  __device__ bool covers(Range other) const { return first <= other.first && other.end <= end; }
  __device__ Range enclosing(Range other) const {
    return {std::min(first, other.first), std::max(end, other.end)};
  }
  __device__ Range of_lane(int source) const {
    return {__shfl_sync(kAllLanes, first, source), __shfl_sync(kAllLanes, end, source)};
  }
};

__device__ __forceinline__ bool any_lane(bool condition) {
  return __ballot_sync(kAllLanes, condition) != 0;
}

/// The smallest range that covers all threads' ranges. A kernel may call it once.
template <int kCount>
__device__ __forceinline__ Range block_enclosing(Range range, Range (&of_warps)[kCount]) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2) {
    range = range.enclosing(range.of_lane(lane() ^ distance));
  }
  if (lane() == 0) of_warps[warp()] = range;
  __syncthreads();
#pragma unroll
  for (const Range other : of_warps) range = range.enclosing(other);
  return range;
}

/// The rows that a block owns. `tile` counts a head's blocks from the one with most work under a causal mask.
struct BlockWork {
  int sequence;
  int head;
  int tile;
};

/// Blocks start roughly in the order of their index. They take the heads a batch at a time, so that what they
/// walk over is still in the L2 cache, and in each batch the long walks go first.
struct Schedule {
  static constexpr unsigned kBatch = 32;
  unsigned sequences;
  unsigned heads;
  unsigned tiles;

  constexpr unsigned blocks() const { return sequences * heads * tiles; }

  constexpr BlockWork work(unsigned block) const {
    const unsigned before = block / (kBatch * tiles) * kBatch;
    const unsigned left = sequences * heads - before;
    const unsigned batch = left < kBatch ? left : kBatch;
    const unsigned within = block - before * tiles;
    const unsigned index = before + within % batch;
    return {static_cast<int>(index / heads), static_cast<int>(index % heads),
            static_cast<int>(within / batch)};
  }
};

/// What the forward and backward ops have in common, as a kernel takes it.
struct Problem {
  const __nv_bfloat16* qkv;
  const int32_t* bounds;
  __nv_bfloat16* out;
  float* log_sum;
  int length, query_heads, kv_heads, group, dim;
  int before, after;  // how many keys on each side of its own a query sees, at most
  float scale;        // of scores

  template <class AttentionOp>
  explicit Problem(const AttentionOp& op)
      : qkv(static_cast<const __nv_bfloat16*>(op.qkv.data)),
        bounds(op.bounds ? static_cast<const int32_t*>(op.bounds.data) : nullptr),
        out(static_cast<__nv_bfloat16*>(op.out.data)),
        log_sum(static_cast<float*>(op.log_sum.data)),
        length(static_cast<int>(op.length)),
        query_heads(static_cast<int>(op.heads.query)),
        kv_heads(static_cast<int>(op.heads.kv)),
        group(static_cast<int>(op.heads.group())),
        dim(static_cast<int>(op.heads.dim)),
        before(static_cast<int>(op::window_end(0, op.window, op.length)) - 1),
        after(op.causal ? 0 : before),
        scale(op.scoring.scale_for(op.heads)) {}

  __device__ int64_t row(int sequence, int position) const {
    return static_cast<int64_t>(sequence) * length + position;
  }

  /// One of a tensor's `heads`.
  template <class Element>
  __device__ HeadRows<Element> rows(Element* tensor, int heads, int sequence, int head) const {
    return {tensor + (row(sequence, 0) * heads + head) * dim, heads * dim, length};
  }

  // The parts of qkv or of its gradient.
  template <class Element>
  __device__ HeadRows<Element> queries(Element* packed, int sequence, int head) const {
    return rows(packed, query_heads + 2 * kv_heads, sequence, head);
  }
  template <class Element>
  __device__ HeadRows<Element> keys(Element* packed, int sequence, int kv_head) const {
    return queries(packed, sequence, query_heads + kv_head);
  }
  template <class Element>
  __device__ HeadRows<Element> values(Element* packed, int sequence, int kv_head) const {
    return queries(packed, sequence, query_heads + kv_heads + kv_head);
  }

  __device__ float& log_sum_of(const BlockWork& work, int query) const {
    return log_sum[row(work.sequence, query) * query_heads + work.head];
  }

  __device__ Range keys_seen_by(int sequence, int query) const {
    if (query >= length) return Range::none();
    Range seen{std::max(query - before, 0), std::min(query + after + 1, length)};
    if (bounds != nullptr) {
      const int32_t* pair = bounds + 2 * row(sequence, query);
      seen = {std::max(pair[0], seen.first), std::min(pair[1], seen.end)};
    }
    return seen.first < seen.end ? seen : Range::none();
  }
};

/// The ranges of kThreads threads together enclose all queries that see any of `keys`.
__device__ __forceinline__ Range queries_seeing(const Problem& problem, int sequence, Range keys) {
  const Range candidates{std::max(keys.first - problem.after, 0),
                         std::min(keys.end + problem.before, problem.length)};
  if (problem.bounds == nullptr) return candidates;
  Range found = Range::none();
  for (int query = candidates.first + static_cast<int>(threadIdx.x % kThreads); query < candidates.end;
       query += kThreads) {
    if (problem.keys_seen_by(sequence, query).meets(keys)) found = found.enclosing({query, query + 1});
  }
  return found;
}

/// On a GPU, a misaligned access would end all later work too.
inline void require_aligned(std::initializer_list<const void*> addresses) {
  for (const void* address : addresses) {
    if (reinterpret_cast<uintptr_t>(address) % sizeof(uint4) == 0) continue;
    check(cudaErrorMisalignedAddress, "run flash attention on a tensor that is not aligned to 16 bytes");
  }
}

/// Runs a kernel with a block for every `Plan::kRows * kWarps` rows of each of `heads`.
template <class Plan, class Kernel, class AttentionOp, class... Rest>
void launch_walk(Kernel kernel, const AttentionOp& op, int64_t heads, const Context& context, Rest... rest) {
  static_assert(sizeof(typename Plan::Shared) <= kMaxSharedBytes);
  const Schedule schedule{static_cast<unsigned>(op.qkv.rows / op.length), static_cast<unsigned>(heads),
                          static_cast<unsigned>(divide_up(op.length, Plan::kRows * kWarps))};
  if (schedule.blocks() == 0) return;
  const LaunchShape shape{
      .grid = dim3(schedule.blocks()), .threads = kThreads, .shared_bytes = sizeof(typename Plan::Shared)};
  launch(kernel, shape, context, Problem(op), schedule, rest...);
}

/// Waits until all that the block has fetched is there, and all that it was reading is free.
__device__ __forceinline__ void await_tiles() {
  ptx::finish_copies();
  __syncthreads();
}

/// The first position of each tile that meets a range.
template <int kStep>
struct Steps {
  int first;
  int end;

  __device__ explicit Steps(Range range) : first(range.first / kStep * kStep), end(range.end) {}
  __device__ bool empty() const { return first >= end; }
  __device__ int count() const { return empty() ? 0 : (end - first + kStep - 1) / kStep; }
  /// The first follows the last.
  __device__ int after(int position) const { return position + kStep < end ? position + kStep : first; }
};

/// Sets to minus infinity the scores of the keys, from `first` on, that their query does not see. Each lane
/// gives what the warp's query number lane() % kRows sees.
template <int kRows, int kStep>
__device__ __forceinline__ void mask_keys(Sums<kRows, kStep>& scores, Range seen_by_lane, int first) {
  if (!any_lane(!seen_by_lane.covers({first, first + kStep}))) return;
#pragma unroll
  for (int i = 0; i < kRows / 8; ++i) {
    const Range seen = seen_by_lane.of_lane(row_of(i));
#pragma unroll
    for (int j = 0; j < kStep / 4; ++j) {
      // The compiler makes one mask for each 32 keys, and tests its bits several at a time.
      const int column = column_of(j) - column_of(0);
      const uint32_t bits = seen.bits_from(first + column / 32 * 32 + column_of(0));
      if ((bits >> column % 32 & 1) == 0) scores.at[i][j] = -INFINITY;
    }
  }
}

/// Two stages: one is read while the other is fetched.
template <int kStep, int kDim>
struct KeyStages {
  Tile<kStep, kDim> keys[2], values[2];
  Range of_warps[kWarps];
};

/// A block's walk over the keys and values that its queries see, for warps of `kRows` queries.
template <int kRows, int kStep, int kDim>
class KeyWalk {
 public:
  /// Also finishes the fetches that the caller has started.
  __device__ KeyWalk(const Problem& problem, const BlockWork& work, int first_query,
                     KeyStages<kStep, kDim>& stages)
      : keys_(problem.keys(problem.qkv, work.sequence, work.head / problem.group)),
        values_(problem.values(problem.qkv, work.sequence, work.head / problem.group)),
        stages_(stages),
        seen_(problem.keys_seen_by(work.sequence, first_query + lane() % kRows)),
        steps_(block_enclosing(seen_, stages.of_warps)) {
    if (!steps_.empty()) fetch(steps_.first, 0);
    await_tiles();
  }

  /// Calls `visit(scores, keys, values)` on each tile of which the warp sees something. The scores are not
  /// scaled, and those of masked keys are minus infinity.
  template <class Queries, class Visit>
  __device__ __forceinline__ void run(const Queries& queries, Visit visit) {
    for (int first = steps_.first, stage = 0; first < steps_.end; first += kStep, stage ^= 1) {
      const Range tile{first, first + kStep};
      if (tile.end < steps_.end) fetch(tile.end, stage ^ 1);
      if (any_lane(seen_.meets(tile))) {
        Sums<kRows, kStep> scores = dot_rows(queries, stages_.keys[stage]);
        mask_keys(scores, seen_, first);
        visit(scores, stages_.keys[stage], stages_.values[stage]);
      }
      await_tiles();
    }
  }

 private:
  __device__ void fetch(int first, int stage) {
    stages_.keys[stage].fetch(keys_, first);
    stages_.values[stage].fetch(values_, first);
  }

  Source keys_, values_;
  KeyStages<kStep, kDim>& stages_;
  Range seen_;  // by the warp's query number lane() % kRows
  Steps<kStep> steps_;
};

/// The first of a warp's `kRows` queries. The last queries see the most keys.
template <int kRows>
__device__ int first_query_of(const Schedule& schedule, const BlockWork& work) {
  return ((static_cast<int>(schedule.tiles) - 1 - work.tile) * kWarps + warp()) * kRows;
}

}  // namespace dew::cuda::flash
