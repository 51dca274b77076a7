#include "backend/cuda/hopper/attention.h"
#include "backend/cuda/hopper/group_walk.cuh"

namespace dew::cuda::hopper {
namespace {

using Forward64 = WalkPlan<64, 2, 2, 3, true>;
using Forward128 = WalkPlan<128, 2, 1, 3, true>;

template <class Plan>
struct ForwardShared {
  Tile<kGroupRows, Plan::kDim> queries[Plan::kGroups];
  KeyStages<Plan> keys;
};

template <class Plan>
__global__ void __launch_bounds__(Plan::kThreads, Plan::kBlocks)
    attention_forward(Problem problem, Schedule schedule) {
  auto& shared = *shared_memory<ForwardShared<Plan>>();
  const BlockWork work = schedule.work(blockIdx.x);
  const int first = first_query_of<Plan>(schedule, work);
  auto& tile = shared.queries[group()];
  tile.fetch(problem.queries(problem.qkv, work.sequence, work.head), first);

  Sums<kWarpRows, Plan::kDim> out;
  pin(out);
  flash::OnlineSoftmax softmax[2];
  walk_keys<Plan>(problem, work, first, shared.keys, [&] {
    return [&, queries = OwnRows<Plan::kDim, Plan::kHeld>(tile)](const auto& stage, auto mask) {
      Sums<kWarpRows, kGroupRows> scores;
      start_dot_rows(scores, queries, stage.keys);
      finish<0>(scores, out);
      mask(scores);
#pragma unroll
      for (int i = 0; i < 2; ++i) softmax[i].add_tile(scores.at[i], problem.scale * flash::kLog2E, out.at[i]);
      pin(out);
      start_weighted_rows(out, scores, stage.values);
    };
  });
  finish<0>(out);

#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const float log_sum = softmax[i].finish(out.at[i]);
    const int query = first + warp_top() + row_of(i);
    if (lane() % 4 == 0 && query < problem.length) problem.log_sum_of(work, query) = log_sum;
  }
  store(out, tile, problem.rows(problem.out, problem.query_heads, work.sequence, work.head),
        first + warp_top());
}

template <class Plan>
void run_forward(const op::Attention& op, const Context& context) {
  launch_walk<Plan, ForwardShared<Plan>>(attention_forward<Plan>, op, op.heads.query, context);
}

}  // namespace

void run(const op::Attention& op, const Context& context) {
  flash::require_aligned({op.qkv.data, op.out.data});
  op.heads.dim == 64 ? run_forward<Forward64>(op, context) : run_forward<Forward128>(op, context);
}

}  // namespace dew::cuda::hopper
