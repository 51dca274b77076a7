// A stand-in for NCCL between processes that each run the shim, after NCCL's user guide. Ranks meet in a
// folder below TMPDIR. A call hands its data over as soon as the earlier work of its stream allows, and its
// result arrives only when the host waits: so both a missing wait before it and one after it give wrong
// results.

#include "backend/cuda/runtime/nccl.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/stopwatch.h"
#include "cuda_shim/controls.h"
#include "cuda_shim/fault.h"
#include "cuda_shim/memory.h"
#include "cuda_shim/streams.h"
#include "io/file/file.h"

namespace dew::cuda {

struct Nccl::Group {
  Path folder;
  int rank = 0;
  int ranks = 1;
  int64_t calls = 0;

  void post(int64_t call, std::string_view bytes) const {
    const Path file = folder / fmt::format("{}.{}", call, rank);
    File::open_to_append(file.string() + ".part").write(bytes);
    std::filesystem::rename(file.string() + ".part", file);
  }

  std::string await(int64_t call, int from) const {
    constexpr double kPatience = 120;
    const Path file = folder / fmt::format("{}.{}", call, from);
    for (const Stopwatch clock; !exists(file); std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      if (clock.seconds() > kPatience) shim::fault("rank {} never made NCCL call {}", from, call);
    }
    return read_file(file);
  }
};

namespace {

constexpr Nccl::Result kInvalidArgument = 4;
constexpr Nccl::Result kInvalidUsage = 5;
constexpr Nccl::Result kRemoteError = 6;

std::atomic<Nccl::Result> async_error = Nccl::kSuccess;

/// As after a lost connection: the call never ends, and only a poll shows why.
void break_network() {
  async_error = kRemoteError;
  std::this_thread::sleep_for(std::chrono::minutes(2));
  shim::fault("nothing looked for NCCL's asynchronous error");
}

struct Call {
  bool is_sum = false;
  const void* send = nullptr;
  void* receive = nullptr;
  size_t count = 0;  // of floats for a sum, else of bytes
  int root = 0;
  Nccl::Communicator group = nullptr;
  cudaStream_t stream = nullptr;

  size_t bytes() const { return is_sum ? count * sizeof(float) : count; }
  bool sends() const { return is_sum || group->rank == root; }
  /// What every rank must agree on.
  std::string heading() const {
    return fmt::format("{} of {} at {}\n", is_sum ? "reduce" : "broadcast", count, root);
  }

  std::string message() const {
    if (!sends()) return heading();
    shim::open_device_memory(send, bytes(), "NCCL's send buffer");
    return heading() + std::string(static_cast<const char*>(send), bytes());
  }

  void finish(int64_t number) const {
    if (number == shim::settings.nccl_breaks_at) break_network();
    if (group->await(number, group->rank) != message())
      shim::fault("a send buffer was written during its NCCL call");
    std::vector<float> result((bytes() + sizeof(float) - 1) / sizeof(float));
    std::vector<float> theirs(result.size());
    // A ring: the sum starts after the root and ends there.
    for (int turn = 1; turn <= group->ranks; ++turn) {
      const int rank = (root + turn) % group->ranks;
      const std::string posted = group->await(number, rank);
      if (!posted.starts_with(heading()))
        shim::fault("ranks {} and {} differ in NCCL call {}", group->rank, rank, number);
      if (!is_sum && rank != root) continue;
      std::memcpy((is_sum ? theirs : result).data(), posted.data() + heading().size(), bytes());
      for (size_t index = 0; is_sum && index < count; ++index) result[index] += theirs[index];
    }
    if (is_sum && group->rank != root) return;
    if (is_sum && shim::settings.nccl == shim::Settings::Nccl::wrong_sums) result.back() += 1;
    shim::open_device_memory(receive, bytes(), "NCCL's receive buffer");
    std::memcpy(receive, result.data(), bytes());
  }
};

int group_depth = 0;
std::vector<Call> grouped;

/// Nothing of a group is queued until it ends.
Nccl::Result launch_grouped() {
  if (group_depth > 0) return Nccl::kSuccess;
  for (const Call& call : grouped) shim::run_queued(call.stream);
  for (const Call& call : std::exchange(grouped, {})) {
    const int64_t number = ++call.group->calls;
    call.group->post(number, call.message());
    shim::queue(call.stream, [call, number] { call.finish(number); });
  }
  shim::close_device_memory();
  return Nccl::kSuccess;
}

Nccl::Result add_call(const Call& call, int type) {
  if (type != (call.is_sum ? Nccl::kFloat32 : Nccl::kUint8) || call.root < 0 ||
      call.root >= call.group->ranks)
    return kInvalidArgument;
  shim::forbid_during_capture("an NCCL call outside the captured stream");
  grouped.push_back(call);
  return launch_grouped();
}

Nccl::Result get_unique_id(Nccl::UniqueId* id) {
  if (shim::settings.nccl == shim::Settings::Nccl::without_id) return kInvalidUsage;
  std::string folder = std::filesystem::temp_directory_path() / "nccl-XXXXXX";
  if (folder.size() >= id->bytes.size() || mkdtemp(folder.data()) == nullptr)
    shim::fault("cannot make {}", folder);
  *id = {};
  folder.copy(id->bytes.data(), folder.size());
  return Nccl::kSuccess;
}

/// Waits for all the ranks, and refuses two on one device.
Nccl::Result init_rank(Nccl::Communicator* communicator, int ranks, Nccl::UniqueId id, int rank) {
  const Nccl::Group group{.folder = id.bytes.data(), .rank = rank, .ranks = ranks};
  if (!is_directory(group.folder) || rank < 0 || rank >= ranks) return kInvalidArgument;
  group.post(0, std::to_string(shim::settings.first_device + shim::current_device));
  std::set<std::string> devices;
  for (int other = 0; other < ranks; ++other) devices.insert(group.await(0, other));
  if (std::ssize(devices) < ranks) return kInvalidUsage;
  if (shim::settings.nccl == shim::Settings::Nccl::without_peers) return kRemoteError;
  *communicator = new Nccl::Group(group);
  return Nccl::kSuccess;
}

}  // namespace

const Nccl& nccl() {
  if (shim::settings.nccl == shim::Settings::Nccl::missing) throw DataError("libnccl.so.2 is missing");
  static const Nccl table{.error_string =
                              [](Nccl::Result result) {
                                if (result == kRemoteError)
                                  return "remote process exited or there was a network error";
                                return result == kInvalidUsage ? "invalid usage" : "invalid argument";
                              },
                          .last_error =
                              [](Nccl::Communicator /*unused*/) {
                                return async_error == kRemoteError ? "the stand-in's cable was pulled" : "";
                              },
                          .get_unique_id = get_unique_id,
                          .init_rank = init_rank,
                          .destroy =
                              [](Nccl::Communicator group) {
                                delete group;
                                return Nccl::kSuccess;
                              },
                          .abort =
                              [](Nccl::Communicator group) {
                                group->post(-1, "aborted");
                                return Nccl::kSuccess;
                              },
                          .get_async_error =
                              [](Nccl::Communicator /*group*/, Nccl::Result* error) {
                                *error = async_error;
                                return Nccl::kSuccess;
                              },
                          .group_start =
                              [] {
                                ++group_depth;
                                return Nccl::kSuccess;
                              },
                          .group_end = [] { return group_depth-- > 0 ? launch_grouped() : kInvalidUsage; },
                          .reduce =
                              [](const void* send, void* receive, size_t count, int type, int operation,
                                 int root, Nccl::Communicator group, cudaStream_t stream) {
                                if (operation != Nccl::kSum) return kInvalidArgument;
                                return add_call({true, send, receive, count, root, group, stream}, type);
                              },
                          .broadcast =
                              [](const void* send, void* receive, size_t count, int type, int root,
                                 Nccl::Communicator group, cudaStream_t stream) {
                                return add_call({false, send, receive, count, root, group, stream}, type);
                              }};
  return table;
}

}  // namespace dew::cuda
