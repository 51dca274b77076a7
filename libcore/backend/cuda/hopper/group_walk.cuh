#pragma once

// The walk of flash_walk.cuh for warpgroups. Each owns 64 rows, and the block's groups share the tiles that
// it fetches.

#include "backend/cuda/attention/flash_softmax.cuh"
#include "backend/cuda/hopper/group_tiles.cuh"

namespace dew::cuda::hopper {

using flash::BlockWork;
using flash::lane;
using flash::Problem;
using flash::Range;
using flash::row_of;
using flash::Schedule;
using flash::weight_of;

/// A kernel's shape: the head's size, the warpgroups of a block, the blocks that a multiprocessor should
/// hold, which limits their registers, the stages of fetched tiles, and whether a group's own rows stay in
/// registers. The shapes in use follow from the limits on registers and shared memory, and have not been
/// timed.
template <int kHeadDim, int kBlockGroups, int kResidentBlocks, int kTileStages, bool kHoldsRows>
struct WalkPlan {
  static constexpr int kDim = kHeadDim;
  static constexpr int kGroups = kBlockGroups;
  static constexpr int kBlocks = kResidentBlocks;
  static constexpr int kStages = kTileStages;
  static constexpr bool kHeld = kHoldsRows;
  static constexpr int kThreads = kGroups * flash::kThreads;
  static constexpr int kRows = kGroups * kGroupRows;
  static constexpr int kAhead = kStages - 1;  // tiles being fetched while one is read
};

/// The smallest ranges that cover the ranges of a block's threads, and of this thread's warpgroup.
struct Spans {
  Range block;
  Range own = Range::none();

  template <int kCount>
  __device__ Spans(Range range, Range (&of_warps)[kCount]) : block(flash::block_enclosing(range, of_warps)) {
    const Range* first = of_warps + group() * flash::kWarps;
#pragma unroll
    for (int warp = 0; warp < flash::kWarps; ++warp) own = own.enclosing(first[warp]);
    block = block.of_lane(0);
    own = own.of_lane(0);
  }
};

/// Calls `fetch(stage)` for each of `steps` in turn, some steps ahead of `visit(stage)`. Before either, the
/// fetches that the caller has started are finished, and `begin()` makes the visitor.
template <class Plan, class Stage, class Fetch, class Begin>
__device__ __forceinline__ void walk(int steps, Stage (&stages)[Plan::kStages], Fetch fetch, Begin begin) {
  const auto await = [] {
    ptx::finish_copy_groups<Plan::kAhead - 1>();
    ptx::show_to_products();
    __syncthreads();
  };
#pragma unroll
  for (int step = 0; step < Plan::kAhead; ++step) {
    if (step < steps) fetch(stages[step]);
    ptx::commit_copies();
  }
  await();
  auto visit = begin();
  for (int step = 0, stage = 0, next = Plan::kAhead; step < steps; ++step) {
    if (step + Plan::kAhead < steps) fetch(stages[next]);
    ptx::commit_copies();
    visit(stages[stage]);
    ptx::finish_products<0>();
    await();
    stage = stage + 1 == Plan::kStages ? 0 : stage + 1;
    next = next + 1 == Plan::kStages ? 0 : next + 1;
  }
}

template <class Plan>
struct KeyStage {
  Tile<kGroupRows, Plan::kDim> keys, values;
};

template <class Plan>
struct KeyStages {
  KeyStage<Plan> stages[Plan::kStages];
  Range of_warps[Plan::kGroups * flash::kWarps];
};

/// The first of a warpgroup's queries. The last queries see the most keys.
template <class Plan>
__device__ int first_query_of(const Schedule& schedule, const BlockWork& work) {
  return (static_cast<int>(schedule.tiles) - 1 - work.tile) * Plan::kRows + group() * kGroupRows;
}

/// Where the warp's rows start among its group's.
__device__ __forceinline__ int warp_top() {
  return flash::warp() % flash::kWarps * kWarpRows;
}

/// Walks over the keys that the block's queries see. `begin()` makes the visitor, which is called as
/// `visit(stage, mask)` on each tile of which the group sees something, and calls `mask(scores)`.
template <class Plan, class Begin>
__device__ __forceinline__ void walk_keys(const Problem& problem, const BlockWork& work, int first_query,
                                          KeyStages<Plan>& shared, Begin begin) {
  const flash::Source keys = problem.keys(problem.qkv, work.sequence, work.head / problem.group);
  const flash::Source values = problem.values(problem.qkv, work.sequence, work.head / problem.group);
  const Range seen = problem.keys_seen_by(work.sequence, first_query + warp_top() + lane() % kWarpRows);
  const Spans spans(seen, shared.of_warps);
  const flash::Steps<kGroupRows> steps(spans.block);
  auto fetch = [&, first = steps.first](KeyStage<Plan>& stage) mutable {
    stage.keys.template fetch<Plan::kThreads>(keys, first);
    stage.values.template fetch<Plan::kThreads>(values, first);
    first += kGroupRows;
  };
  walk<Plan>(steps.count(), shared.stages, fetch, [&] {
    return [&, visit = begin(), first = steps.first](const KeyStage<Plan>& stage) mutable {
      if (Plan::kGroups == 1 || spans.own.meets({first, first + kGroupRows})) {
        visit(stage, [&](auto& scores) { flash::mask_keys(scores, seen, first); });
      }
      first += kGroupRows;
    };
  });
}

template <class Plan, class Shared, class Kernel, class AttentionOp, class... Rest>
void launch_walk(Kernel kernel, const AttentionOp& op, int64_t heads, const Context& context, Rest... rest) {
  const Schedule schedule{static_cast<unsigned>(op.qkv.rows / op.length), static_cast<unsigned>(heads),
                          static_cast<unsigned>(divide_up(op.length, Plan::kRows))};
  if (schedule.blocks() == 0) return;
  const LaunchShape shape{
      .grid = dim3(schedule.blocks()), .threads = Plan::kThreads, .shared_bytes = sizeof(Shared)};
  launch(kernel, shape, context, Problem(op), schedule, rest...);
}

}  // namespace dew::cuda::hopper
