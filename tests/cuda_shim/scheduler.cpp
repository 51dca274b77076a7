#include "cuda_shim/scheduler.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "cuda_shim/controls.h"
#include "cuda_shim/fenced.h"
#include "cuda_shim/fiber.h"
#include "cuda_shim/tensor_core.h"
#include "cuda_shim/wgmma.h"

namespace dew::cuda::shim {
namespace {

constexpr unsigned kLanes = warpSize;
constexpr unsigned kMaxThreadsInBlock = 1024;
constexpr size_t kSharedAlignment = 128;
constexpr size_t kMaxValueBytes = 256;

enum class State { running, at_barrier, at_warp_sync, exited };

struct Thread {
  Fiber fiber;
  State state = State::exited;
  Site site;  // where it waits
  // Of its latest warp-level operation (shuffle, vote or sync).
  unsigned lanes = 0;
  const void* value = nullptr;
  size_t value_bytes = 0;
  const void* values = nullptr;
};

/// The running warp. Its lanes take turns, first come first served, until none can go on.
struct Warp {
  unsigned first_thread = 0;
  unsigned waiting = 0;  // the lanes that wait for others
  bool backwards = false;
  unsigned ready[kLanes] = {};
  unsigned taken = 0;
  unsigned added = 0;

  void make_ready(unsigned lanes) {
    for (unsigned turn = 0; turn < kLanes; ++turn) {
      const unsigned lane = backwards ? kLanes - 1 - turn : turn;
      if ((lanes >> lane & 1) != 0) ready[added++ % kLanes] = lane;
    }
  }
};

const Grid* running_grid = nullptr;
void* shared_start = nullptr;
Fiber host;
Thread threads[kMaxThreadsInBlock];
Warp warp;
std::minstd_rand order_random;  // goes on from launch to launch, so that a replay gets another order

/// A lane reads the exchanged values before each other lane has had one more turn, so a ring of these is
/// safe.
alignas(16) std::byte value_ring[kLanes + 1][kLanes * kMaxValueBytes];
unsigned warp_syncs = 0;

Fiber& take_next_fiber() {
  if (warp.taken == warp.added) return host;
  threadIdx.x = warp.first_thread + warp.ready[warp.taken++ % kLanes];
  threads[threadIdx.x].state = State::running;
  return threads[threadIdx.x].fiber;
}

void suspend(State state) {
  Thread& self = threads[threadIdx.x];
  self.state = state;
  self.fiber.switch_to(take_next_fiber());
}

void serve_kernels() {
  while (true) {
    running_grid->thread_body();
    check_copies_finished();
    check_products_finished();
    suspend(State::exited);
  }
}

void make_fibers(unsigned count) {
  constexpr size_t kStackBytes = 256 << 10;
  constexpr size_t kGuardBytes = 64 << 10;
  constexpr size_t kStagger = 320;  // keeps the stacks' tops out of each other's cache sets
  static unsigned made = 0;
  for (; made < count; ++made) {
    void* start = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (start == MAP_FAILED || mprotect(start, kGuardBytes, PROT_NONE) != 0) fault("no room for a stack");
    const size_t bytes = kStackBytes - made % 64 * kStagger;
    threads[made].fiber = Fiber({static_cast<std::byte*>(start) + kGuardBytes, bytes}, serve_kernels);
  }
}

std::string whereabouts(unsigned index) {
  const Thread& thread = threads[index];
  if (thread.state == State::exited) return fmt::format("thread {} has exited", index);
  return fmt::format("thread {} is at {}", index, describe(thread.site));
}

/// Gives each of `lanes`, which have all arrived, every lane's value.
void complete_warp_sync(unsigned lanes) {
  const Thread& last = threads[threadIdx.x];
  const size_t bytes = last.value_bytes;
  // Nobody can still be reading earlier values once the whole warp has synchronised.
  warp_syncs = lanes == kAllLanes ? 0 : warp_syncs + 1;
  std::byte* values = value_ring[warp_syncs % std::size(value_ring)];
  for (unsigned rest = lanes; rest != 0; rest &= rest - 1) {
    const unsigned lane = std::countr_zero(rest);
    Thread& thread = threads[warp.first_thread + lane];
    if (thread.lanes != lanes || thread.site != last.site || thread.value_bytes != bytes) {
      fault("a divergent warp operation at {}: {} with the mask {:#x}", describe(last.site),
            whereabouts(warp.first_thread + lane), thread.lanes);
    }
    if (bytes == sizeof(float)) {
      std::memcpy(values + lane * sizeof(float), thread.value, sizeof(float));
    } else if (bytes > 0) {
      std::memcpy(values + lane * bytes, thread.value, bytes);
    }
    thread.values = values;
  }
  warp.waiting &= ~lanes;
  warp.make_ready(lanes);
}

/// To the next barrier or the end. Running so far ahead of the others shows up a missing barrier.
void run_warp(unsigned index) {
  warp = {.first_thread = index * kLanes, .backwards = order_random() % 2 == 0};
  warp.make_ready(kAllLanes);
  host.switch_to(take_next_fiber());
  if (warp.waiting == 0) return;
  threadIdx.x = warp.first_thread + std::countr_zero(warp.waiting);
  const Thread& stuck = threads[threadIdx.x];
  fault("a divergent warp operation at {}: {}", describe(stuck.site),
        whereabouts(warp.first_thread + std::countr_zero(stuck.lanes & ~warp.waiting)));
}

/// False once every thread has exited.
bool all_reached_barrier() {
  const Thread& first = threads[0];
  for (unsigned index = 1; index < blockDim.x; ++index) {
    const Thread& thread = threads[index];
    if (thread.state != first.state || (first.state == State::at_barrier && thread.site != first.site)) {
      fault("a divergent barrier: {}, but {}", whereabouts(0), whereabouts(index));
    }
  }
  return first.state == State::at_barrier;
}

std::vector<size_t> shuffled_order(size_t count) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), order_random);
  return order;
}

void run_block() {
  do {
    for (const size_t index : shuffled_order(blockDim.x / kLanes)) run_warp(index);
  } while (all_reached_barrier());
}

}  // namespace

void check_limits(const Grid& grid) {
  constexpr unsigned kMaxAlongX = 0x7fffffff;
  constexpr unsigned kMaxAlongYOrZ = 65535;
  const auto [x, y, z] = grid.blocks;
  if (std::min({x, y, z}) == 0 || x > kMaxAlongX || std::max(y, z) > kMaxAlongYOrZ) {
    fault("{} cannot launch a grid of {} x {} x {} blocks", describe(grid.site), x, y, z);
  }
  if (grid.threads == 0 || grid.threads > kMaxThreadsInBlock || grid.threads % kLanes != 0) {
    fault("{} cannot launch blocks of {} threads", describe(grid.site), grid.threads);
  }
  if (grid.shared_bytes > settings.max_shared_bytes()) {
    fault("{} cannot launch with {} bytes of shared memory", describe(grid.site), grid.shared_bytes);
  }
}

void run_grid(const Grid& grid) {
  make_fibers(grid.threads);
  FencedMemory shared(grid.shared_bytes, kSharedAlignment);
  shared_start = shared.data();
  gridDim = grid.blocks;
  blockDim = dim3(grid.threads);
  running_grid = &grid;
  for (const size_t block : shuffled_order(size_t{gridDim.x} * gridDim.y * gridDim.z)) {
    blockIdx.x = block % gridDim.x;
    blockIdx.y = block / gridDim.x % gridDim.y;
    blockIdx.z = block / gridDim.x / gridDim.y;
    shared.fill_with_nan();
    run_block();
  }
  if (!shared.slack_is_whole()) fault("a write out of bounds, beside {} shared bytes", shared.size());
  running_grid = nullptr;
}

std::string running_thread() {
  if (running_grid == nullptr) return "";
  return fmt::format("thread {} of block ({}, {}, {}) of the kernel launched at {}", threadIdx.x, blockIdx.x,
                     blockIdx.y, blockIdx.z, describe(running_grid->site));
}

void* block_memory() {
  return shared_start;
}

bool is_block_memory(const void* address) {
  return std::bit_cast<uintptr_t>(address) - std::bit_cast<uintptr_t>(shared_start) <
         running_grid->shared_bytes;
}

void wait_for_block(Site site) {
  threads[threadIdx.x].site = site;
  suspend(State::at_barrier);
}

const void* meet_lanes(unsigned lanes, const void* value, size_t bytes, Site site) {
  const unsigned own_lane = 1U << threadIdx.x % kLanes;
  if ((lanes & own_lane) == 0) fault("the mask {:#x} at {} leaves out its caller", lanes, describe(site));
  if (bytes > kMaxValueBytes) fault("lanes cannot exchange {} bytes at {}", bytes, describe(site));
  Thread& self = threads[threadIdx.x];
  self.site = site;
  self.lanes = lanes;
  self.value = value;
  self.value_bytes = bytes;
  warp.waiting |= own_lane;
  if ((warp.waiting & lanes) == lanes) complete_warp_sync(lanes);
  suspend(State::at_warp_sync);
  return self.values;
}

}  // namespace dew::cuda::shim
