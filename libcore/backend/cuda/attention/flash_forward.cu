#include "backend/cuda/attention/flash_softmax.cuh"

namespace dew::cuda::flash {
namespace {

template <int kDim>
struct ForwardPlan {
  static constexpr int kRows = 32;  // queries of a warp: each load of keys serves two products
  static constexpr int kStep = kDim == 64 ? 64 : 32;  // keys

  /// Wide heads leave no registers for the queries.
  using Queries = std::conditional_t<kDim == 64, HeldTile<kRows, kDim>, const Tile<kRows, kDim>&>;

  struct Shared {
    Tile<kRows, kDim> queries[kWarps];
    KeyStages<kStep, kDim> stages;
  };
};

template <int kDim>
__global__ void __launch_bounds__(kThreads) flash_forward(Problem problem, Schedule schedule) {
  using Plan = ForwardPlan<kDim>;
  constexpr int kRows = Plan::kRows;
  auto& shared = *shared_memory<typename Plan::Shared>();
  const BlockWork work = schedule.work(blockIdx.x);
  const int first = first_query_of<kRows>(schedule, work);

  Tile<kRows, kDim>& tile = shared.queries[warp()];
  tile.template fetch<kLanes>(problem.queries(problem.qkv, work.sequence, work.head), first);
  KeyWalk<kRows, Plan::kStep, kDim> walk(problem, work, first, shared.stages);
  const typename Plan::Queries queries(tile);

  Sums<kRows, kDim> out;
  OnlineSoftmax softmax[kRows / 8];
  walk.run(queries, [&](auto& scores, const auto& /*keys*/, const auto& values) {
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) softmax[i].add_tile(scores.at[i], problem.scale * kLog2E, out.at[i]);
    add_weighted_rows(out, scores, values);
  });

#pragma unroll
  for (int i = 0; i < kRows / 8; ++i) {
    const float log_sum = softmax[i].finish(out.at[i]);
    const int query = first + row_of(i);
    if (lane() % 4 == 0 && query < problem.length) problem.log_sum_of(work, query) = log_sum;
  }
  store(out, tile, problem.rows(problem.out, problem.query_heads, work.sequence, work.head), first);
}

template <int kDim>
void run_forward(const op::Attention& op, const Context& context) {
  launch_walk<ForwardPlan<kDim>>(flash_forward<kDim>, op, op.heads.query, context);
}

}  // namespace

void run(const op::Attention& op, const Context& context) {
  require_aligned({op.qkv.data, op.out.data});
  op.heads.dim == 64 ? run_forward<64>(op, context) : run_forward<128>(op, context);
}

}  // namespace dew::cuda::flash
