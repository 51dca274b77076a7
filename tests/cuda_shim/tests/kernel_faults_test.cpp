#include <cmath>

#include "cuda_shim/sanitizer.h"
#include "cuda_shim/tests/toys.h"

// Each toy kernel is right for one value of its last argument, and has a planted fault for the others.
namespace dew::test {
namespace {

using cuda::launch;
using cuda::LaunchShape;
using cuda::shared_memory;
using cuda::shim::kAllLanes;
using Floats = std::vector<float>;
using Kernel = void (*)(float*, int);

Floats results_of(Kernel kernel, LaunchShape shape, size_t count, int argument) {
  const ToyDevice device(count);
  launch(kernel, shape, device.context, device.values, argument);
  return device.read();
}

std::string fault_of(Kernel kernel, LaunchShape shape, size_t count, int argument) {
  return last_words([&] { results_of(kernel, shape, count, argument); });
}

__global__ void reverse_twice(float* values, int omitted_barrier) {
  auto* tile = shared_memory<float>();
  float& mine = values[blockIdx.x * blockDim.x + threadIdx.x];
  for (int pass = 0; pass < 2; ++pass) {
    tile[threadIdx.x] = mine;
    if (omitted_barrier != 1) __syncthreads();
    mine = tile[blockDim.x - 1 - threadIdx.x];
    if (omitted_barrier != 2) __syncthreads();
  }
}

__global__ void swap_neighbours(float* values, int omit_syncwarp) {
  auto* tile = shared_memory<float>();
  tile[threadIdx.x] = values[threadIdx.x];
  if (omit_syncwarp == 0) __syncwarp();
  values[threadIdx.x] = tile[threadIdx.x ^ 1];
}

__global__ void follow_previous_block(float* values, int /*unused*/) {
  if (threadIdx.x == 0 && blockIdx.x > 0) values[blockIdx.x] = values[blockIdx.x - 1];
}

__global__ void write_at(float* values, int index) {
  values[index] = 1;
}

__global__ void read_at(float* values, int index) {
  values[0] = values[index];
}

__global__ void write_shared_at(float* /*values*/, int index) {
  shared_memory<float>()[index] = 1;
}

__global__ void copy_vector_at(float* values, int index) {
  *reinterpret_cast<float4*>(values + 16) = *reinterpret_cast<const float4*>(values + index);
}

__global__ void store_vector_at(float* values, int index) {
  *reinterpret_cast<float4*>(values + index) = make_float4(1, 2, 3, 4);
}

__global__ void shuffle_below(float* values, int lanes) {
  if (static_cast<int>(threadIdx.x) < lanes) values[threadIdx.x] = __shfl_xor_sync(kAllLanes, 1.0F, 1);
}

__global__ void shuffle_in_branches(float* values, int lanes) {
  if (static_cast<int>(threadIdx.x) < lanes) {
    values[threadIdx.x] = __shfl_xor_sync(kAllLanes, 1.0F, 1);
  } else {
    values[threadIdx.x] = __shfl_xor_sync(kAllLanes, 2.0F, 1);
  }
}

__global__ void barrier_below(float* /*values*/, int threads) {
  if (static_cast<int>(threadIdx.x) < threads) __syncthreads();
}

__global__ void shuffle_eights(float* values, int kind) {
  const unsigned own_group = 0xffU << (threadIdx.x & 24);
  float& mine = values[threadIdx.x];
  if (kind == 0) mine = __shfl_sync(own_group, mine, 11, 8);
  if (kind == 1) mine = __shfl_up_sync(own_group, mine, 3, 8);
  if (kind == 2) mine = __shfl_down_sync(kAllLanes, mine, 3, 8);
  if (kind == 3) mine = __shfl_xor_sync(kAllLanes, mine, 9, 8);
  if (kind == 4) mine = static_cast<float>(__ballot_sync(own_group, threadIdx.x % 8 == 1));
  if (kind == 5) mine = cuda::shim::warp_exchange(make_float2(0, mine))[31 - threadIdx.x].y;
}

struct Arguments {
  int count;
  float* values;
};

__global__ void write_through_struct(Arguments arguments) {
  arguments.values[0] = 1;
}

constexpr LaunchShape kOneWarp{.grid = 1, .threads = 32, .shared_bytes = 128};

/// AddressSanitizer sees an access beside the bounds sooner than the shim does.
const std::string kBesideBounds = cuda::shim::kAddressSanitizer ? "use-after-poison" : "out of bounds";

}  // namespace

TEST_CASE("shuffles read the lanes that the programming guide names") {
  const auto second_group = [](int kind) {
    const Floats all = results_of(shuffle_eights, kOneWarp, 32, kind);
    return Floats(all.begin() + 8, all.begin() + 16);
  };
  CHECK(second_group(0) == Floats(8, 11));
  CHECK(second_group(1) == Floats{8, 9, 10, 8, 9, 10, 11, 12});
  CHECK(second_group(2) == Floats{11, 12, 13, 14, 15, 13, 14, 15});
  CHECK(second_group(3) == Floats{1, 0, 3, 2, 5, 4, 7, 6});
  CHECK(results_of(shuffle_eights, kOneWarp, 32, 3)[2] == 2);  // a later group is out of reach
  CHECK(second_group(4) == Floats(8, 1 << 9));
  CHECK(second_group(5) == Floats{23, 22, 21, 20, 19, 18, 17, 16});
}

TEST_CASE("a missing barrier gives wrong results") {
  const LaunchShape shape{.grid = 1, .threads = 128, .shared_bytes = 512};
  CHECK(results_of(reverse_twice, shape, 128, 0) == ToyDevice::counting(128));
  CHECK(std::ranges::any_of(results_of(reverse_twice, shape, 128, 1), [](float x) { return std::isnan(x); }));
  CHECK(results_of(reverse_twice, shape, 128, 2) != ToyDevice::counting(128));

  CHECK(results_of(swap_neighbours, kOneWarp, 32, 0)[6] == 7);
  const Floats raced = results_of(swap_neighbours, kOneWarp, 32, 1);
  CHECK(std::isnan(raced[6] + raced[7]));
}

TEST_CASE("a kernel that relies on the order of its blocks gives other results each time") {
  const LaunchShape shape{.grid = 64, .threads = 32};
  CHECK(results_of(follow_previous_block, shape, 64, 0) != results_of(follow_previous_block, shape, 64, 0));
}

TEST_CASE("an overrun of device or shared memory is caught") {
  CHECK(fault_of(write_at, kOneWarp, 64, 63).empty());
  CHECK_THAT(fault_of(write_at, kOneWarp, 64, 64), contains("out of bounds, in thread"));
  CHECK_THAT(fault_of(read_at, kOneWarp, 64, 64), contains("kernel_faults_test.cpp:"));
  CHECK_THAT(fault_of(write_at, kOneWarp, 10, 10), contains(kBesideBounds));
  CHECK_THAT(fault_of(write_at, kOneWarp, 64, -1), contains(kBesideBounds));
  if (cuda::shim::kAddressSanitizer) CHECK_THAT(fault_of(read_at, kOneWarp, 10, 10), contains(kBesideBounds));

  const LaunchShape five_floats{.grid = 1, .threads = 32, .shared_bytes = 20};
  CHECK(fault_of(write_shared_at, five_floats, 1, 4).empty());
  CHECK_THAT(fault_of(write_shared_at, five_floats, 1, 5), contains(kBesideBounds));
  CHECK_THAT(fault_of(write_shared_at, kOneWarp, 1, 32), contains("out of bounds"));
}

TEST_CASE("a misaligned vector access is caught") {
  for (const Kernel kernel : {copy_vector_at, store_vector_at}) {
    CHECK(fault_of(kernel, kOneWarp, 64, 4).empty());
    CHECK_THAT(fault_of(kernel, kOneWarp, 64, 2), contains("misaligned"));
  }
}

TEST_CASE("a divergent shuffle or barrier is caught") {
  for (const Kernel kernel : {shuffle_below, shuffle_in_branches}) {
    CHECK(fault_of(kernel, kOneWarp, 32, 32).empty());
    CHECK_THAT(fault_of(kernel, kOneWarp, 32, 20), contains("a divergent warp operation"));
  }
  const LaunchShape two_warps{.grid = 1, .threads = 64};
  CHECK(fault_of(barrier_below, two_warps, 1, 64).empty());
  CHECK_THAT(fault_of(barrier_below, two_warps, 1, 32), contains("thread 32 has exited"));
}

TEST_CASE("a host pointer given to a kernel is caught") {
  const ToyDevice device(1);
  Floats on_heap(1);
  float on_stack = 0;
  for (float* host : {on_heap.data(), &on_stack}) {
    CHECK_THAT(last_words([&] { launch(write_at, kOneWarp, device.context, host, 0); }),
               contains("a host pointer"));
  }
  const auto in_struct = [&](float* values) {
    return last_words([&] { launch(write_through_struct, kOneWarp, device.context, {1, values}); });
  };
  CHECK(in_struct(device.values).empty());
  if (Arguments padded{}; cuda::shim::clear_padding(padded)) {
    CHECK_THAT(in_struct(on_heap.data()), contains("a host pointer in a struct"));
  }
}

TEST_CASE("a launch past the card's limits is caught") {
  CHECK(fault_of(write_at, {.grid = 1, .threads = 1024, .shared_bytes = 227 << 10}, 1, 0).empty());
  for (const LaunchShape shape : {LaunchShape{.grid = 0},
                                  {.grid = dim3(1, 65536)},
                                  {.grid = 1, .threads = 1056},
                                  {.grid = 1, .shared_bytes = (227 << 10) + 1}}) {
    CHECK_THAT(fault_of(write_at, shape, 1, 0), contains("cannot launch"));
  }
}

}  // namespace dew::test
