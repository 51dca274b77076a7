#include "backend/cuda/runtime/nccl_collectives.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "backend/cuda/runtime/handle.h"
#include "backend/cuda/runtime/nccl.h"
#include "backend/cuda/runtime/stream.h"
#include "base/error.h"

namespace dew::cuda {
namespace {

constexpr std::array kAxes = {Mesh::Axis::shards, Mesh::Axis::replicas};

/// NCCL's own words, where it has any.
std::string describe(Nccl::Result result) {
  const std::string cause = nccl().last_error(nullptr);
  return nccl().error_string(result) + (cause.empty() ? "; NCCL_DEBUG=WARN shows the cause" : ": " + cause);
}

void check_nccl(Nccl::Result result, std::string_view action) {
  if (result != Nccl::kSuccess) throw DataError("NCCL cannot {}: {}", action, describe(result));
}

/// Null where the group is one rank.
Owned<Nccl::Communicator> open_communicator(const Rendezvous& rendezvous, Mesh::Axis axis) {
  const World group = rendezvous.mesh.along(axis);
  if (group.size == 1) return {};
  const Nccl& library = nccl();
  Nccl::UniqueId id{};
  const Nccl::Result made = group.rank == 0 ? library.get_unique_id(&id) : Nccl::kSuccess;
  // The other ranks are waiting for the id, so a failure is sent in its place.
  const std::string bytes = rendezvous.from_first(
      axis, made == Nccl::kSuccess ? std::string(id.bytes.begin(), id.bytes.end()) : "");
  check_nccl(made, "start");
  if (bytes.empty()) throw DataError("NCCL cannot start on rank {}", rendezvous.mesh.first_along(axis));
  bytes.copy(id.bytes.data(), id.bytes.size());
  Nccl::Communicator communicator = nullptr;
  check_nccl(library.init_rank(&communicator, static_cast<int>(group.size), id, static_cast<int>(group.rank)),
             "connect the GPUs");
  return {communicator, library.destroy};
}

/// Both groups use one stream. On two, their kernels could start in different orders and wait for each other.
class NcclCollectives final : public Collectives {
 public:
  NcclCollectives(cudaStream_t compute, const Rendezvous& rendezvous)
      : compute_(compute),
        communicators_{open_communicator(rendezvous, kAxes[0]), open_communicator(rendezvous, kAxes[1])},
        watchdog_(
            [this, end_job = rendezvous.end_job](const std::stop_token& stop) { watch(stop, end_job); }) {}
  NcclCollectives(const NcclCollectives&) = delete;
  NcclCollectives& operator=(const NcclCollectives&) = delete;
  ~NcclCollectives() override { cudaStreamSynchronize(transfers_.get()); }

  // A group of these with several roots is a reduce-scatter, or an all-gather, with parts of any size.
  void start_reduce(Mesh::Axis axis, std::span<const Bucket> buckets) override {
    start(buckets, [&](const Bucket& one) {
      return nccl().reduce(one.data, one.data, one.bytes / sizeof(float), Nccl::kFloat32, Nccl::kSum,
                           static_cast<int>(one.owner), communicator_of(axis), transfers_.get());
    });
  }

  void start_broadcast(Mesh::Axis axis, std::span<const Bucket> buckets) override {
    start(buckets, [&](const Bucket& one) {
      return nccl().broadcast(one.source != nullptr ? one.source : one.data, one.data, one.bytes,
                              Nccl::kUint8, static_cast<int>(one.owner), communicator_of(axis),
                              transfers_.get());
    });
  }

  void join() override { follow(compute_, transfers_.get()); }

 private:
  Nccl::Communicator communicator_of(Mesh::Axis axis) const {
    return communicators_.at(static_cast<size_t>(axis)).get();
  }

  /// After an error in the network, a transfer never completes, and the host would wait for it for ever.
  void watch(const std::stop_token& stop, const decltype(Rendezvous::end_job)& end_job) const {
    constexpr std::chrono::milliseconds kInterval{100};
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    while (!stopped.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
      for (const Owned<Nccl::Communicator>& communicator : communicators_) {
        Nccl::Result error = Nccl::kSuccess;
        if (communicator) nccl().get_async_error(communicator.get(), &error);
        if (error == Nccl::kSuccess) continue;
        end_job(DataError(
                    "NCCL failed: {}. The job ends, and the same command continues from the last checkpoint",
                    describe(error)),
                [&] { nccl().abort(communicator.get()); });
      }
    }
  }

  void start(std::span<const Bucket> buckets, FunctionRef<Nccl::Result(const Bucket&)> queue) {
    constexpr size_t kMaxInGroup = 256;  // older NCCLs limit a group to 2048 calls
    follow(transfers_.get(), compute_);
    for (size_t first = 0; first < buckets.size(); first += kMaxInGroup) {
      check_nccl(nccl().group_start(), "start a transfer");
      for (const Bucket& one : buckets.subspan(first, std::min(kMaxInGroup, buckets.size() - first)))
        check_nccl(queue(one), "queue a transfer");
      check_nccl(nccl().group_end(), "launch a transfer");
    }
  }

  /// Makes `waiter` wait for `leader`. A wait uses the event as last recorded, so one event is enough.
  void follow(cudaStream_t waiter, cudaStream_t leader) {
    check(cudaEventRecord(event_.get(), leader), "record an event");
    check(cudaStreamWaitEvent(waiter, event_.get(), 0), "order two streams");
  }

  cudaStream_t compute_;
  Owned<cudaStream_t> transfers_ = make_stream();
  Owned<cudaEvent_t> event_ = make_event();
  std::array<Owned<Nccl::Communicator>, kAxes.size()> communicators_;
  std::jthread watchdog_;  // declared last, since it reads the communicators
};

}  // namespace

std::unique_ptr<Collectives> connect_gpus(cudaStream_t compute, const Rendezvous& rendezvous) {
  return std::make_unique<NcclCollectives>(compute, rendezvous);
}

}  // namespace dew::cuda
