// Prints the f32 FLOP/s of multiply-adds that touch no memory, on the threads that its argument counts.
// It is compiled for this very processor and shares no code with the kernels that it judges.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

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

void multiply_and_add() {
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
}

double measure(int threads) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::thread> running(threads);
  for (std::thread& thread : running) thread = std::thread(multiply_and_add);
  for (std::thread& thread : running) thread.join();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  return 2.0 * kLanes * kChains * kRounds * threads / seconds.count();
}

}  // namespace

int main(int count, char** words) {
  const int threads = count > 1 ? std::stoi(words[1]) : 1;
  double best = 0;
  for (int turn = 0; turn < 7; ++turn) best = std::max(best, measure(threads));
  std::cout << best << '\n';
}
