// The two passes of attention/flash_backward.cu. Here the exponentials of a tile are computed while the
// tensor cores work on its next product.

#include "backend/cuda/hopper/attention.h"
#include "backend/cuda/hopper/group_walk.cuh"

namespace dew::cuda::hopper {
namespace {

using Queries64 = WalkPlan<64, 1, 3, 3, false>;
using Queries128 = WalkPlan<128, 2, 1, 3, false>;
using Keys64 = WalkPlan<64, 1, 2, 3, true>;
using Keys128 = WalkPlan<128, 2, 1, 3, false>;

/// The QueryStats of 64 queries, by field, so that a lane reads those of its pairs of columns together.
struct TileStats {
  float log_sums[kGroupRows];
  float deltas[kGroupRows];
  Range seen[kGroupRows];
};
static_assert(sizeof(TileStats) == 1024, "the tiles that follow it must stay aligned for the swizzle");

struct Gradients {
  const __nv_bfloat16* d_out;
  __nv_bfloat16* d_qkv;
  TileStats* stats;  // [sequences, query heads, tiles]

  __device__ flash::Source d_out_of(const Problem& problem, int sequence, int head) const {
    return problem.rows(d_out, problem.query_heads, sequence, head);
  }
  __device__ TileStats* stats_of(const Problem& problem, int sequence, int head, int first) const {
    const int64_t tiles = (problem.length + kGroupRows - 1) / kGroupRows;
    return stats + (int64_t{sequence} * problem.query_heads + head) * tiles + first / kGroupRows;
  }
};

template <class Plan>
struct QueryShared {
  Tile<kGroupRows, Plan::kDim> queries[Plan::kGroups], d_out[Plan::kGroups];
  KeyStages<Plan> keys;
};

template <class Plan>
__global__ void __launch_bounds__(Plan::kThreads, Plan::kBlocks)
    query_gradients(Problem problem, Schedule schedule, Gradients gradients) {
  auto& shared = *shared_memory<QueryShared<Plan>>();
  const BlockWork work = schedule.work(blockIdx.x);
  const int first = first_query_of<Plan>(schedule, work);
  auto& query_tile = shared.queries[group()];
  auto& d_out_tile = shared.d_out[group()];
  const flash::Source d_out_rows = gradients.d_out_of(problem, work.sequence, work.head);
  query_tile.fetch(problem.queries(problem.qkv, work.sequence, work.head), first);
  d_out_tile.fetch(d_out_rows, first);

  flash::QueryStats stats[2];
  Sums<kWarpRows, Plan::kDim> d_queries;
  pin(d_queries);
  using Rows = OwnRows<Plan::kDim, Plan::kHeld>;
#pragma unroll
  for (int i = 0; i < 2; ++i)
    stats[i] = flash::compute_stats<Plan::kDim>(problem, d_out_rows, work, first + warp_top() + row_of(i));
  walk_keys<Plan>(problem, work, first, shared.keys, [&] {
    if (lane() % 4 == 0 && first < problem.length) {
      TileStats& shown = *gradients.stats_of(problem, work.sequence, work.head, first);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int row = warp_top() + row_of(i);
        shown.log_sums[row] = stats[i].log_sum;
        shown.deltas[row] = stats[i].delta;
        shown.seen[row] = first + row < problem.length ? stats[i].seen : Range::none();
      }
    }
    return [&, queries = Rows(query_tile), d_out = Rows(d_out_tile)](const auto& stage, auto mask) {
      Sums<kWarpRows, kGroupRows> weights;
      Sums<kWarpRows, kGroupRows> d_scores;
      start_dot_rows(weights, queries, stage.keys);
      start_dot_rows(d_scores, d_out, stage.values);
      finish<1>(weights);
      mask(weights);
      weights.each(
          [&](float& weight, int i, int /*j*/) { weight = weight_of(weight, problem, stats[i].log_sum); });
      pin(weights);
      finish<0>(d_scores);
      d_scores.each(
          [&](float& d_score, int i, int j) { d_score = weights.at[i][j] * (d_score - stats[i].delta); });
      start_weighted_rows(d_queries, d_scores, stage.keys);
    };
  });
  finish<0>(d_queries);

  d_queries.each([&](float& sum, int /*i*/, int /*j*/) { sum *= problem.scale; });
  store(d_queries, query_tile, problem.queries(gradients.d_qkv, work.sequence, work.head),
        first + warp_top());
}

template <class Plan>
struct QueryStage {
  Tile<kGroupRows, Plan::kDim> queries, d_out;
  TileStats stats;
};

template <class Plan>
struct KeyShared {
  Tile<kGroupRows, Plan::kDim> keys[Plan::kGroups], values[Plan::kGroups];
  QueryStage<Plan> stages[Plan::kStages];
  Range of_warps[Plan::kGroups * flash::kWarps];
};

/// Scores here have a row for each of the warp's keys, from `first_key` on.
__device__ __forceinline__ void mask_queries(Sums<kWarpRows, kGroupRows>& scores, const TileStats& stats,
                                             int first_key) {
  const Range keys{first_key, first_key + kWarpRows};
  if (!flash::any_lane(!stats.seen[lane()].covers(keys) || !stats.seen[flash::kLanes + lane()].covers(keys)))
    return;
  scores.each([&](float& score, int i, int j) {
    const Range seen = stats.seen[flash::column_of(j)];
    if (!seen.holds(first_key + row_of(i))) score = -INFINITY;
  });
}

template <class Plan>
__global__ void __launch_bounds__(Plan::kThreads, Plan::kBlocks)
    key_gradients(Problem problem, Schedule schedule, Gradients gradients) {
  auto& shared = *shared_memory<KeyShared<Plan>>();
  const BlockWork work = schedule.work(blockIdx.x);
  const int first_key = work.tile * Plan::kRows + group() * kGroupRows;
  auto& key_tile = shared.keys[group()];
  auto& value_tile = shared.values[group()];
  key_tile.fetch(problem.keys(problem.qkv, work.sequence, work.head), first_key);
  value_tile.fetch(problem.values(problem.qkv, work.sequence, work.head), first_key);

  // One walk covers the tiles of each query head of the group in turn.
  const Spans spans(flash::queries_seeing(problem, work.sequence, {first_key, first_key + kGroupRows}),
                    shared.of_warps);
  const flash::Steps<kGroupRows> steps(spans.block);
  auto fetch = [&, head = work.head * problem.group, first = steps.first](QueryStage<Plan>& stage) mutable {
    stage.queries.template fetch<Plan::kThreads>(problem.queries(problem.qkv, work.sequence, head), first);
    stage.d_out.template fetch<Plan::kThreads>(gradients.d_out_of(problem, work.sequence, head), first);
    if (const size_t byte = threadIdx.x * sizeof(uint4); byte < sizeof(TileStats)) {
      ptx::start_copy(
          reinterpret_cast<std::byte*>(&stage.stats) + byte,
          reinterpret_cast<std::byte*>(gradients.stats_of(problem, work.sequence, head, first)) + byte, true);
    }
    first = steps.after(first);
    if (first == steps.first) ++head;
  };

  Sums<kWarpRows, Plan::kDim> d_keys;
  Sums<kWarpRows, Plan::kDim> d_values;
  pin(d_keys);
  pin(d_values);
  using Rows = OwnRows<Plan::kDim, Plan::kHeld>;
  walk<Plan>(steps.count() * problem.group, shared.stages, fetch, [&] {
    return [&, keys = Rows(key_tile), values = Rows(value_tile),
            first = steps.first](const auto& stage) mutable {
      const bool sees = Plan::kGroups == 1 || spans.own.meets({first, first + kGroupRows});
      first = steps.after(first);
      if (!sees) return;
      Sums<kWarpRows, kGroupRows> weights;
      Sums<kWarpRows, kGroupRows> d_scores;
      start_dot_rows(weights, keys, stage.queries);
      start_dot_rows(d_scores, values, stage.d_out);
      finish<1>(weights);
      mask_queries(weights, stage.stats, first_key + warp_top());
      weights.each([&](float& weight, int /*i*/, int j) {
        weight = weight_of(weight, problem, stage.stats.log_sums[flash::column_of(j)]);
      });
      start_weighted_rows(d_values, weights, stage.d_out);
      finish<1>(d_scores);
      d_scores.each([&](float& d_score, int i, int j) {
        d_score = weights.at[i][j] * (d_score - stage.stats.deltas[flash::column_of(j)]);
      });
      start_weighted_rows(d_keys, d_scores, stage.queries);
    };
  });
  finish<0>(d_keys, d_values);

  d_keys.each([&](float& sum, int /*i*/, int /*j*/) { sum *= problem.scale; });
  store(d_keys, key_tile, problem.keys(gradients.d_qkv, work.sequence, work.head), first_key + warp_top());
  store(d_values, value_tile, problem.values(gradients.d_qkv, work.sequence, work.head),
        first_key + warp_top());
}

Gradients gradients_of(const op::AttentionBackward& op, const Context& context) {
  return {.d_out = op.d_out.as<__nv_bfloat16>(),
          .d_qkv = op.d_qkv.as<__nv_bfloat16>(),
          .stats = reinterpret_cast<TileStats*>(context.workspace)};
}

template <class Plan>
void run_queries(const op::AttentionBackward& op, const Context& context) {
  launch_walk<Plan, QueryShared<Plan>>(query_gradients<Plan>, op, op.heads.query, context,
                                       gradients_of(op, context));
}

template <class Plan>
void run_keys(const op::AttentionBackward& op, const Context& context) {
  launch_walk<Plan, KeyShared<Plan>>(key_gradients<Plan>, op, op.heads.kv, context,
                                     gradients_of(op, context));
}

}  // namespace

void run(const op::AttentionBackward& op, const Context& context) {
  flash::require_aligned({op.qkv.data, op.out.data, op.d_out.data, op.d_qkv.data, context.workspace});
  op.heads.dim == 64 ? run_queries<Queries64>(op, context) : run_queries<Queries128>(op, context);
  op.heads.dim == 64 ? run_keys<Keys64>(op, context) : run_keys<Keys128>(op, context);
}

int64_t workspace_bytes(const op::AttentionBackward& op) {
  return op.qkv.rows / op.length * op.heads.query * divide_up(op.length, kGroupRows) *
         int64_t{sizeof(TileStats)};
}

}  // namespace dew::cuda::hopper
