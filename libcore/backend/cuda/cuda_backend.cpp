#include "backend/cuda/cuda_backend.h"

#include <concepts>
#include <map>
#include <utility>

#include "backend/cuda/attention/flash.h"
#include "backend/cuda/attention/flash_check.h"
#include "backend/cuda/attention/general_attention.h"
#include "backend/cuda/hopper/attention.h"
#include "backend/cuda/kernels.h"
#include "backend/cuda/matmul.h"
#include "backend/cuda/runtime/gpu.h"
#include "backend/cuda/runtime/nccl.h"
#include "backend/cuda/runtime/nccl_collectives.h"
#include "backend/cuda/runtime/program.h"
#include "backend/cuda/runtime/stream.h"
#include "base/console.h"
#include "base/error.h"

namespace dew {
namespace cuda {
namespace {

template <class T>
concept AttentionOp = std::same_as<T, op::Attention> || std::same_as<T, op::AttentionBackward>;

template <class T>
int64_t kernel_workspace_bytes(const T& op) {
  if constexpr (requires { workspace_bytes(op); }) return workspace_bytes(op);
  return 0;
}

/// Fastest first.
std::vector<const flash::Kernels*> flash_kernels_for(const CudaOptions& options) {
  if (options.wgmma && compute_capability(options.device) == kHopper)
    return {&hopper::kFlashKernels, &flash::kKernels};
  return {&flash::kKernels};
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const CudaOptions& options)
      : options_(options),
        multiplier_(stream_, compute_capability(options.device)),
        general_(multiplier_, options.attention_bytes),
        traits_(describe_gpu(options.device)),
        flash_(flash_kernels_for(options)) {}

  const BackendTraits& traits() const override { return traits_; }

  Buffer allocate(int64_t bytes) override { return stream_.allocate(bytes); }

  void upload(void* destination, std::span<const std::byte> source) override {
    stream_.upload(destination, source);
  }

  void download(std::span<std::byte> destination, const void* source) override {
    stream_.download(destination, source);
  }

  int64_t workspace_bytes(const Op& op) const override {
    return std::visit([&](const auto& one) { return workspace_of(one); }, op);
  }

  std::unique_ptr<Program> prepare(std::vector<Op> ops, std::byte* workspace) override {
    std::vector<Task> tasks;
    tasks.reserve(ops.size());
    for (const Op& op : ops)
      tasks.push_back(std::visit([&](const auto& one) { return task_of(one, workspace); }, op));
    return std::make_unique<TaskProgram>(std::move(tasks), Context{stream_.get(), workspace},
                                         options_.graphs);
  }

  std::unique_ptr<Collectives> connect(const Rendezvous& rendezvous) override {
    std::unique_ptr<Collectives> collectives = connect_gpus(stream_.get(), rendezvous);
    // NCCL allocates some of its buffers at the first transfer.
    const Buffer zeros = allocate(kAlignment);
    const Bucket bucket{.data = zeros.get(), .bytes = kAlignment};
    for (const Mesh::Axis axis : {Mesh::Axis::shards, Mesh::Axis::replicas}) {
      if (rendezvous.mesh.along(axis).size == 1) continue;
      collectives->start_reduce(axis, {&bucket, 1});
      collectives->join();
      collectives->start_broadcast(axis, {&bucket, 1});
      collectives->join();
      stream_.wait();
    }
    traits_ = describe_gpu(options_.device);
    return collectives;
  }

 private:
  template <class T>
  int64_t workspace_of(const T& op) const {
    if constexpr (AttentionOp<T>) {
      const flash::Kernels* kernels = flash_for(op);
      return kernels != nullptr ? kernels->workspace_bytes(op) : general_.workspace_bytes(op);
    } else {
      return kernel_workspace_bytes(op);
    }
  }

  template <class T>
  Task task_of(const T& op, [[maybe_unused]] std::byte* workspace) const {
    if constexpr (AttentionOp<T>) {
      const flash::Kernels* kernels = flash_for(op);
      if (kernels == nullptr) return general_.prepare(op, workspace);
      return [op, kernels](const Context& context) { kernels->run(op, context); };
    } else if constexpr (std::same_as<T, op::Matmul>) {
      return cuda::prepare(op, multiplier_, workspace);
    } else {
      return [op](const Context& context) { run(op, context); };
    }
  }

  /// Null for the general path. The answer decides an op's workspace, so a variant is checked when it is
  /// first planned.
  const flash::Kernels* flash_for(const AttentionOp auto& op) const {
    if (!options_.flash || op.scoring.cap > 0 || !flash::supports(op.qkv.dtype, op.heads)) return nullptr;
    if (!options_.check_flash) return flash_.front();
    const FlashVariant variant{.dim = op.heads.dim,
                               .causal = op.causal,
                               .bounded = static_cast<bool>(op.bounds),
                               .windowed = op.window > 0};
    if (!checked_flash_.contains(variant)) checked_flash_[variant] = first_working(variant);
    return checked_flash_.at(variant);
  }

  const flash::Kernels* first_working(const FlashVariant& variant) const {
    for (const flash::Kernels* kernels : flash_) {
      const std::optional<std::string> fault = flash_fault(*kernels, variant, general_, stream_);
      if (!fault) return kernels;
      console::warn("flash attention for heads of {} fails on the {}: {}; using the slower {}", variant.dim,
                    traits_.hardware, *fault,
                    kernels == flash_.back() ? "general path" : "kernels without wgmma");
    }
    return nullptr;
  }

  CudaOptions options_;
  mutable Stream stream_;
  Multiplier multiplier_;
  GeneralAttention general_;
  BackendTraits traits_;
  std::vector<const flash::Kernels*> flash_;
  mutable std::map<FlashVariant, const flash::Kernels*> checked_flash_;
};

}  // namespace
}  // namespace cuda

void load_nccl() {
  cuda::nccl();
}

std::unique_ptr<Backend> make_cuda_backend(const CudaOptions& options) {
  if (const std::optional<std::string> obstacle = cuda_obstacle(options.device))
    throw DataError("{}", *obstacle);
  return std::make_unique<cuda::CudaBackend>(options);
}

}  // namespace dew
