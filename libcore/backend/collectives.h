#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "base/function_ref.h"
#include "base/world.h"

namespace dew {

class Error;

/// The ranks as a grid. Each `fsdp` consecutive ranks hold one replica of the model between them.
struct Mesh {
  enum class Axis : uint8_t {
    shards,    // the ranks that hold one replica
    replicas,  // the ranks that hold the same shard
  };

  World world;
  int64_t fsdp = 1;

  constexpr World along(Axis axis) const {
    return axis == Axis::shards ? World{world.rank % fsdp, fsdp}
                                : World{world.rank / fsdp, world.size / fsdp};
  }
  /// The world rank of the first of this rank's group.
  constexpr int64_t first_along(Axis axis) const {
    return axis == Axis::shards ? world.rank / fsdp * fsdp : world.rank % fsdp;
  }
};

/// Memory that each rank of a group has a copy of. `owner`, counted in the group, is the root.
struct Bucket {
  void* data = nullptr;
  int64_t bytes = 0;
  int64_t owner = 0;
  /// If set, the owner broadcasts from here, and receives into `data` like the others.
  const void* source = nullptr;
};

/// Moves a back end's memory between ranks, overlapped with its other work. Each transfer follows the work
/// that was given to the back end before it. The ranks of a group must make the same calls in the same order.
class Collectives {
 public:
  virtual ~Collectives() = default;

  /// Each owner gets the sum of the group's floats. The others' values stay as they are.
  virtual void start_reduce(Mesh::Axis axis, std::span<const Bucket> buckets) = 0;
  /// Every rank of the group gets the owner's bytes.
  virtual void start_broadcast(Mesh::Axis axis, std::span<const Bucket> buckets) = 0;
  /// Later work waits for what was started. Until then nothing may write the buckets, or read their results.
  virtual void join() = 0;
};

/// How the back ends of a job's ranks find each other.
struct Rendezvous {
  Mesh mesh;
  /// Broadcasts the string of the first rank of each group.
  FunctionRef<std::string(Mesh::Axis, const std::string&)> from_first;
  /// Prints the error, calls its second argument, and ends every rank. Any thread may call it.
  std::function<void(const Error&, FunctionRef<void()>)> end_job;
};

}  // namespace dew
