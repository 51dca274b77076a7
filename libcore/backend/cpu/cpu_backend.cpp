#include "backend/cpu/cpu_backend.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "backend/cpu/memory.h"
#include "backend/cpu/targets.h"
#include "backend/cpu/team.h"
#include "base/allocation.h"
#include "base/error.h"
#include "base/parallel.h"

namespace dew {
namespace cpu {
namespace {

/// The threads' scratch memory. Programs run one at a time, so a back end's programs share it.
class Scratch {
 public:
  /// Allocates only when an op needs more than any before it, or there are more threads.
  void reserve(int64_t floats) {
    if (floats <= floats_ && thread_count() <= threads_) return;
    const int64_t enough = round_up(std::max(floats, floats_), kAlignment);
    buffer_ = allocate_zeros(enough * thread_count() * size_of(DType::f32));
    floats_ = enough;
    threads_ = thread_count();
  }

  Context context(std::byte* workspace, const Units& units) {
    reserve(floats_);
    return {workspace, reinterpret_cast<float*>(buffer_.get()), floats_, &units};
  }

 private:
  Buffer buffer_;
  int64_t floats_ = 0;
  int threads_ = 0;
};

class CpuProgram final : public Program {
 public:
  CpuProgram(const Target& target, const Units& units, Scratch& scratch, std::vector<Op> ops,
             std::byte* workspace)
      : target_(target), units_(units), scratch_(scratch), ops_(std::move(ops)), workspace_(workspace) {}

  void run() override {
    const Context context = scratch_.context(workspace_, units_);
    Team::gather([&] {
      for (const Op& op : ops_) target_.run(op, context);
    });
  }

  void run_one(size_t index) override { target_.run(ops_.at(index), scratch_.context(workspace_, units_)); }

 private:
  const Target& target_;
  const Units& units_;
  Scratch& scratch_;
  std::vector<Op> ops_;
  std::byte* workspace_;
};

std::string describe(const Target& target, const Units& units) {
  std::vector<std::string_view> names{target.name};
  if (units.bf16 != nullptr) names.push_back(units.bf16->name);
  if (units.int8 != nullptr) names.push_back(units.int8->name);
  return fmt::format("{} ({})", processor_name(), fmt::join(names, ", "));
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(Target target, const Units& units)
      : target_(std::move(target)),
        units_(units),
        traits_{.name = "cpu",
                .hardware = describe(target_, units),
                .prefers_bf16 = units.bf16 != nullptr,
                .host_addressable = true,
                .chunk_bytes = int64_t{64} << 20,
                .useful_activations = int64_t{90} << 20,
                .memory_bytes = allocated_memory()} {}

  const BackendTraits& traits() const override { return traits_; }

  Buffer allocate(int64_t bytes) override { return allocate_zeros(bytes); }

  void upload(void* destination, std::span<const std::byte> source) override {
    std::copy(source.begin(), source.end(), static_cast<std::byte*>(destination));
  }

  void download(std::span<std::byte> destination, const void* source) override {
    std::copy_n(static_cast<const std::byte*>(source), destination.size(), destination.begin());
  }

  int64_t workspace_bytes(const Op& op) const override { return target_.workspace_bytes(op); }

  std::unique_ptr<Program> prepare(std::vector<Op> ops, std::byte* workspace) override {
    for (const Op& op : ops) scratch_.reserve(target_.scratch_floats(op));
    return std::make_unique<CpuProgram>(target_, units_, scratch_, std::move(ops), workspace);
  }

 private:
  Target target_;
  Units units_;
  BackendTraits traits_;
  Scratch scratch_;
};

}  // namespace
}  // namespace cpu

std::vector<std::string> cpu_targets() {
  std::vector<std::string> names;
  for (const cpu::Target& target : cpu::runnable_targets()) names.push_back(target.name);
  return names;
}

std::unique_ptr<Backend> make_cpu_backend(const std::string& target) {
  static const cpu::Units kBest = cpu::best_units(cpu::bf16_units(), cpu::int8_units());
  return make_cpu_backend(target, kBest);
}

std::unique_ptr<Backend> make_cpu_backend(const std::string& target, const cpu::Units& units) {
  for (const cpu::Target& runnable : cpu::runnable_targets()) {
    if (target.empty() || target == runnable.name) return std::make_unique<cpu::CpuBackend>(runnable, units);
  }
  throw UsageError("there are no {} kernels for this processor; choose from {}", target,
                   fmt::join(cpu_targets(), ", "));
}

}  // namespace dew
