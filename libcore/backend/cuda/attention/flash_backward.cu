// With weights P = softmax(S), and dP = dO V^T, the gradient of the scores is dS = P (dP - delta), where a
// query's delta is dO . O. One kernel owns queries and sums dQ = dS K. A second owns keys and sums
// dK = dS^T Q and dV = P^T dO. Both recompute P, which avoids atomics and fixes the order of every sum.

#include "backend/cuda/attention/flash_softmax.cuh"

namespace dew::cuda::flash {
namespace {

struct Gradients {
  const __nv_bfloat16* d_out;
  __nv_bfloat16* d_qkv;
  QueryStats* stats;  // [sequences, query heads, length]

  __device__ Source d_out_of(const Problem& problem, int sequence, int head) const {
    return problem.rows(d_out, problem.query_heads, sequence, head);
  }
  __device__ QueryStats* stats_of(const Problem& problem, int sequence, int head) const {
    return stats + (static_cast<int64_t>(sequence) * problem.query_heads + head) * problem.length;
  }
};

template <int kDim>
struct QueryPlan {
  static constexpr int kRows = kDim == 64 ? 32 : 16;  // queries of a warp
  static constexpr int kStep = 32;                    // keys

  struct Shared {
    Tile<kRows, kDim> queries[kWarps], d_out[kWarps];
    KeyStages<kStep, kDim> stages;
  };
};

template <int kDim>
__global__ void __launch_bounds__(kThreads)
    flash_query_gradients(Problem problem, Schedule schedule, Gradients gradients) {
  using Plan = QueryPlan<kDim>;
  constexpr int kRows = Plan::kRows;
  auto& shared = *shared_memory<typename Plan::Shared>();
  const BlockWork work = schedule.work(blockIdx.x);
  const int first = first_query_of<kRows>(schedule, work);

  Tile<kRows, kDim>& query_tile = shared.queries[warp()];
  Tile<kRows, kDim>& d_out_tile = shared.d_out[warp()];
  query_tile.template fetch<kLanes>(problem.queries(problem.qkv, work.sequence, work.head), first);
  const Source d_out_rows = gradients.d_out_of(problem, work.sequence, work.head);
  d_out_tile.template fetch<kLanes>(d_out_rows, first);

  QueryStats stats[kRows / 8];
#pragma unroll
  for (int i = 0; i < kRows / 8; ++i)
    stats[i] = compute_stats<kDim>(problem, d_out_rows, work, first + row_of(i));
#pragma unroll
  for (int i = 0; i < kRows / 8; ++i) {
    if (lane() % 4 != 0 || first + row_of(i) >= problem.length) continue;
    gradients.stats_of(problem, work.sequence, work.head)[first + row_of(i)] = stats[i];
  }

  KeyWalk<kRows, Plan::kStep, kDim> walk(problem, work, first, shared.stages);
  const HeldTile<kRows, kDim> queries(query_tile);
  const HeldTile<kRows, kDim> d_out(d_out_tile);
  Sums<kRows, kDim> d_queries;
  walk.run(queries, [&](const auto& scores, const auto& keys, const auto& values) {
    auto d_scores = dot_rows(d_out, values);
    d_scores.each([&](float& d_score, int i, int j) {
      d_score = weight_of(scores.at[i][j], problem, stats[i].log_sum) * (d_score - stats[i].delta);
    });
    add_weighted_rows(d_queries, d_scores, keys);
  });

  d_queries.each([&](float& sum, int /*i*/, int /*j*/) { sum *= problem.scale; });
  store(d_queries, query_tile, problem.queries(gradients.d_qkv, work.sequence, work.head), first);
}

/// The queries of one step: as many as a warp has lanes, so that one warp vote covers their masks.
template <int kDim>
struct QueryStage {
  Tile<kLanes, kDim> queries, d_out;
  QueryStats stats[kLanes];

  __device__ void fetch(const Problem& problem, const Gradients& gradients, int sequence, int head,
                        int first) {
    queries.fetch(problem.queries(problem.qkv, sequence, head), first);
    d_out.fetch(gradients.d_out_of(problem, sequence, head), first);
    if (warp() != 0) return;
    const bool present = first + lane() < problem.length;
    ptx::start_copy(stats + lane(),
                    gradients.stats_of(problem, sequence, head) + (present ? first + lane() : 0), present);
  }
};

template <int kDim>
struct KeyPlan {
  static constexpr int kRows = kDim == 64 ? 32 : 16;  // keys of a warp

  struct Shared {
    Tile<kRows, kDim> keys[kWarps], values[kWarps];
    QueryStage<kDim> stages[2];
    Range of_warps[kWarps];
  };
};

/// A warp's keys and values, and their gradients so far. Scores here have a row for each key.
template <int kRows, int kDim>
struct KeyAccumulator {
  Range positions;
  Tile<kRows, kDim>& keys;
  Tile<kRows, kDim>& values;
  Sums<kRows, kDim> d_keys = {}, d_values = {};

  __device__ __forceinline__ void add_tile(const Problem& problem, const QueryStage<kDim>& stage) {
    const Range seen = stage.stats[lane()].seen;
    if (!any_lane(seen.meets(positions))) return;
    const auto query_stats = [&](int j) -> const QueryStats& { return stage.stats[column_of(j)]; };

    Sums<kRows, kLanes> weights = dot_rows(keys, stage.queries);
    if (any_lane(!seen.covers(positions))) {
      weights.each([&](float& score, int i, int j) {
        const Range range = query_stats(j).seen;
        if (!range.holds(positions.first + row_of(i))) score = -INFINITY;
      });
    }
    Sums<kRows, kLanes> d_scores = dot_rows(values, stage.d_out);
    weights.each([&](float& weight, int i, int j) {
      weight = weight_of(weight, problem, query_stats(j).log_sum);
      d_scores.at[i][j] = weight * (d_scores.at[i][j] - query_stats(j).delta);
    });
    add_weighted_rows(d_values, weights, stage.d_out);
    add_weighted_rows(d_keys, d_scores, stage.queries);
  }
};

template <int kDim>
__global__ void __launch_bounds__(kThreads)
    flash_key_gradients(Problem problem, Schedule schedule, Gradients gradients) {
  constexpr int kRows = KeyPlan<kDim>::kRows;
  auto& shared = *shared_memory<typename KeyPlan<kDim>::Shared>();
  const auto [sequence, kv_head, tile] = schedule.work(blockIdx.x);
  const Range block_keys{tile * kWarps * kRows, (tile + 1) * kWarps * kRows};
  const int first_key = block_keys.first + warp() * kRows;

  KeyAccumulator<kRows, kDim> own{{first_key, first_key + kRows}, shared.keys[warp()], shared.values[warp()]};
  own.keys.template fetch<kLanes>(problem.keys(problem.qkv, sequence, kv_head), first_key);
  own.values.template fetch<kLanes>(problem.values(problem.qkv, sequence, kv_head), first_key);

  // One walk covers the tiles of each query head of the group in turn. `head` and `first` run a step ahead.
  const Steps<kLanes> steps(block_enclosing(queries_seeing(problem, sequence, block_keys), shared.of_warps));
  const int end_head = (kv_head + 1) * problem.group;
  int head = steps.empty() ? end_head : kv_head * problem.group;
  int first = steps.first;
  if (head < end_head) shared.stages[0].fetch(problem, gradients, sequence, head, first);
  await_tiles();
  for (int stage = 0; head < end_head; stage ^= 1) {
    first += kLanes;
    if (first >= steps.end) {
      first = steps.first;
      ++head;
    }
    if (head < end_head) shared.stages[stage ^ 1].fetch(problem, gradients, sequence, head, first);
    own.add_tile(problem, shared.stages[stage]);
    await_tiles();
  }

  own.d_keys.each([&](float& sum, int /*i*/, int /*j*/) { sum *= problem.scale; });
  store(own.d_keys, own.keys, problem.keys(gradients.d_qkv, sequence, kv_head), first_key);
  store(own.d_values, own.values, problem.values(gradients.d_qkv, sequence, kv_head), first_key);
}

template <int kDim>
void run_backward(const op::AttentionBackward& op, const Context& context) {
  const Gradients gradients{.d_out = op.d_out.as<__nv_bfloat16>(),
                            .d_qkv = op.d_qkv.as<__nv_bfloat16>(),
                            .stats = reinterpret_cast<QueryStats*>(context.workspace)};
  launch_walk<QueryPlan<kDim>>(flash_query_gradients<kDim>, op, op.heads.query, context, gradients);
  launch_walk<KeyPlan<kDim>>(flash_key_gradients<kDim>, op, op.heads.kv, context, gradients);
}

}  // namespace

void run(const op::AttentionBackward& op, const Context& context) {
  require_aligned({op.qkv.data, op.out.data, op.d_out.data, op.d_qkv.data, context.workspace});
  op.heads.dim == 64 ? run_backward<64>(op, context) : run_backward<128>(op, context);
}

int64_t workspace_bytes(const op::AttentionBackward& op) {
  return op.qkv.rows * op.heads.query * static_cast<int64_t>(sizeof(QueryStats));
}

}  // namespace dew::cuda::flash
