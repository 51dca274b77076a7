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

  Context context(std::byte* workspace) {
    reserve(floats_);
    return {workspace, reinterpret_cast<float*>(buffer_.get()), floats_};
  }

 private:
  Buffer buffer_;
  int64_t floats_ = 0;
  int threads_ = 0;
};

bool reads_packed_weights(const Op& op) {
  return std::holds_alternative<op::Linear>(op) || std::holds_alternative<op::Lookup>(op);
}

class CpuProgram final : public Program {
 public:
  CpuProgram(const Target& target, Scratch& scratch, std::vector<Op> ops, std::byte* workspace)
      : target_(target), scratch_(scratch), ops_(std::move(ops)), workspace_(workspace) {}

  void run() override {
    const Context context = scratch_.context(workspace_);
    Team::gather([&] {
      for (const Op& op : ops_) target_.run(op, context);
    });
  }

  void run_one(size_t index) override { target_.run(ops_.at(index), scratch_.context(workspace_)); }

 private:
  const Target& target_;
  Scratch& scratch_;
  std::vector<Op> ops_;
  std::byte* workspace_;
};

void check_types(const Op& op) {
  if (std::holds_alternative<op::Fill>(op) || std::holds_alternative<op::Copy>(op) ||
      reads_packed_weights(op))
    return;
  for_each_operand(op, [&](const Tensor& tensor, op::Access /*access*/) {
    if (tensor.dtype == DType::bf16) throw InternalError("{}: the CPU computes in f32 only", name_of(op));
  });
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Target target)
      : target_(std::move(target)),
        traits_{.name = "cpu",
                .hardware = fmt::format("{} ({})", processor_name(), target_.name),
                .host_addressable = true,
                .chunk_bytes = int64_t{64} << 20,
                .useful_activation_bytes = int64_t{360} << 20,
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
    for (const Op& op : ops) {
      check_types(op);
      scratch_.reserve(target_.scratch_floats(op));
    }
    return std::make_unique<CpuProgram>(target_, scratch_, std::move(ops), workspace);
  }

 private:
  Target target_;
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
  for (const cpu::Target& runnable : cpu::runnable_targets()) {
    if (target.empty() || target == runnable.name) return std::make_unique<cpu::CpuBackend>(runnable);
  }
  throw UsageError("there are no {} kernels for this processor; choose from {}", target,
                   fmt::join(cpu_targets(), ", "));
}

}  // namespace dew
