#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph/memory.h"
#include "graph/plan.h"

namespace dew {

/// A graph's inputs on the host, in one block that is uploaded at once. The graph must outlive it.
class Inputs {
 public:
  explicit Inputs(const Graph& graph);

  int64_t batch_size() const { return batch_size_; }
  bool has(std::string_view name) const { return by_name_.contains(name); }

  /// The whole of an input, for the planned number of examples.
  template <class T>
  std::span<T> get(std::string_view name) {
    const std::span<std::byte> bytes = find(name, sizeof(T));
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  /// One example's part of an input, set to zero.
  template <class T>
  std::span<T> cleared(std::string_view name, int64_t example) {
    const std::span<T> whole = get<T>(name);
    const size_t size = whole.size() / batch_size_;
    std::fill_n(whole.data() + example * size, size, T{});
    return whole.subspan(example * size, size);
  }

  void clear() { std::ranges::fill(block_, std::byte{}); }
  std::span<const std::byte> block() const { return block_; }

 private:
  std::span<std::byte> find(std::string_view name, int64_t element_bytes);

  int64_t batch_size_;
  std::map<std::string_view, const Value*> by_name_;
  std::vector<std::byte> block_;
};

/// Allocates a graph's memory and replays it.
class Executor {
 public:
  static constexpr Range kAllOps{0, INT64_MAX};

  Executor(Graph graph, Memory& memory);

  const Graph& graph() const { return graph_; }

  /// Runs the first `batch_size` examples. The first replay of each size prepares a program for it. A replay
  /// may be run in consecutive ranges of `ops`, with no other graph between them. A graph over sharded
  /// parameters also runs on no examples, to take part in the other ranks' transfers.
  void run(const Inputs& inputs, int64_t batch_size, Range ops = kAllOps);

  /// For inputs that have changed between two ranges of a replay.
  void upload(const Inputs& inputs);

  /// Like run(), one op at a time: `after` sees each op, with its operands bound, once it has finished.
  void trace(const Inputs& inputs, int64_t batch_size, FunctionRef<void(const Op&)> after);

  /// Like trace(), and also passes each op's seconds, excluding earlier work.
  void time(const Inputs& inputs, int64_t batch_size, Range ops, FunctionRef<void(const Op&, double)> after);

  /// The first `destination.size()` elements of an output or a pooled value.
  template <class T>
  void download(const Tensor& tensor, std::span<T> destination) {
    download_bytes(tensor, std::as_writable_bytes(destination));
  }

 private:
  std::byte* address_of(const Value& value, int64_t arena_offset, Memory& memory);
  std::vector<Op> bound_ops(int64_t batch_size, Range range) const;
  Program& start(const Inputs& inputs, int64_t batch_size, Range ops);
  /// Passes each range of ops between two transfer points to `run_ops`, and makes the transfers.
  void replay(Range ops, FunctionRef<void(Range)> run_ops);
  void start_transfers(const TransferPoint& point);
  void download_bytes(const Tensor& tensor, std::span<std::byte> destination);

  Graph graph_;
  Backend& backend_;
  Peers* peers_;
  Plan plan_;
  std::shared_ptr<Buffer> scratch_;
  Buffer inputs_;
  std::vector<Buffer> constants_;
  std::vector<std::byte*> addresses_;  // of each value
  // By batch size, then by range of ops.
  std::map<int64_t, std::map<std::pair<int64_t, int64_t>, std::unique_ptr<Program>>> programs_;
};

}  // namespace dew
