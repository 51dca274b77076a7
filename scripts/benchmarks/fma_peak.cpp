// Usage: fma-peak THREADS f32|bf16|int8
// For each of the processor's ways to multiply and add in that arithmetic, prints a line with the operations
// a second that touch no memory, and the name of the instructions.
// It is compiled for this very processor and shares no code with the kernels that it judges.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "dot_products.h"

namespace {

// Enough independent chains to hide the latency of every multiplier, and few enough for the registers.
#if defined(__AVX512F__)
constexpr int kLanes = 16;
constexpr int kChains = 24;
#elif defined(__AVX__)
constexpr int kLanes = 8;
constexpr int kChains = 12;
#elif defined(__aarch64__)
constexpr int kLanes = 4;
constexpr int kChains = 24;
#else
constexpr int kLanes = 4;
constexpr int kChains = 12;
#endif
using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

constexpr int64_t kRounds = 40'000'000;

double multiply_and_add() {
  volatile float unknown = 0.5F;  // to the compiler, which so cannot skip or merge any chain
  const Vector factor = Vector{} + unknown;
  std::array<Vector, kChains> chains{};
  for (Vector& chain : chains) chain += unknown;
  for (int64_t round = 0; round < kRounds; ++round) {
#pragma GCC unroll 24
    for (Vector& chain : chains) chain = chain * factor + factor;
  }
  for (const Vector& chain : chains) {
    for (int lane = 0; lane < kLanes; ++lane) unknown = chain[lane];
  }
  return 2.0 * kLanes * kChains * kRounds;
}

double measure(const Loop& loop, int threads) {
  std::atomic<double> operations = 0;
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::thread> running(threads);
  for (std::thread& thread : running) thread = std::thread([&] { operations += loop.run(); });
  for (std::thread& thread : running) thread.join();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  return operations / seconds.count();
}

}  // namespace

int main(int count, char** words) {
  if (count != 3) {
    std::cerr << "Usage: fma-peak THREADS f32|bf16|int8\n";
    return 2;
  }
  const int threads = std::stoi(words[1]);
  std::vector<Loop> loops = dot_product_loops();
  loops.push_back({"f32", "FMA", multiply_and_add});
  for (const Loop& loop : loops) {
    if (loop.arithmetic != words[2]) continue;
    double best = 0;
    for (int turn = 0; turn < 7; ++turn) best = std::max(best, measure(loop, threads));
    std::cout << best << ' ' << loop.instructions << '\n';
  }
}
