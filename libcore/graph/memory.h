#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace dew {

/// The job's other ranks, as a graph reaches them.
class Peers {
 public:
  virtual ~Peers() = default;

  virtual Collectives& collectives() = 0;
  /// Returns once the ranks that hold the other shards will take part in a graph's gathers.
  virtual void announce(const std::string& announcement) = 0;
};

/// The buffers that graphs on one back end share. It must outlive their executors.
class Memory {
 public:
  explicit Memory(Backend& backend) : backend_(backend) {}

  Backend& backend() const { return backend_; }
  /// Null in a job of one rank.
  Peers* peers() const { return peers_; }
  void set_peers(Peers* peers) { peers_ = peers; }

  /// A named buffer, allocated and zeroed on first use. It cannot grow.
  std::byte* pool(const std::string& name, int64_t bytes);
  /// Transfers ownership of a pool's buffer. The name may then be reused, at any size.
  Buffer release(const std::string& name) { return std::move(pools_[name].buffer); }

  /// Graphs run one at a time, so one arena serves all that fit in it: make the largest executor first.
  /// An output therefore lasts only until any of them runs again.
  std::shared_ptr<Buffer> scratch(int64_t bytes);

 private:
  struct Pool {
    Buffer buffer;
    int64_t bytes = 0;
  };

  Backend& backend_;
  Peers* peers_ = nullptr;
  std::map<std::string, Pool> pools_;
  std::weak_ptr<Buffer> scratch_;
  int64_t scratch_bytes_ = 0;
};

/// A pool of floats as the host sees it: the pool itself where the host can address it, else a copy.
class HostView {
 public:
  HostView(Memory& memory, const std::string& pool, int64_t size);

  std::span<float> values() const { return values_; }
  /// Uploads what was written to values(), if that is a copy.
  void push();

 private:
  Backend& backend_;
  std::byte* pool_;
  std::vector<float> copy_;
  std::span<float> values_;
};

}  // namespace dew
