#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "backend/ops/ops.h"

namespace dew {

enum class Storage : uint8_t {
  arena,     // lives from its first write to its last read
  output,    // in the arena too, but lives until the end of the replay
  input,     // filled on the host before each replay
  constant,  // uploaded once
  pool,      // part of a named buffer that outlives the graph: weights, gradients, a cache
  slice,     // some rows of another value, or all of it in another shape
};

struct Value {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;
  Storage storage = Storage::arena;

  /// If not 0, the value holds rows `first_row` onward of a batch with this many rows per example, and
  /// shrinks when a replay has fewer examples than planned.
  int64_t example_rows = 0;
  int64_t first_row = 0;

  std::string pool;
  int32_t base = -1;       // the value that a slice is part of
  int64_t offset = 0;      // bytes into the pool, the base or the block of inputs
  int32_t parameter = -1;  // its index in the layout, if it is one's weights or gradient
  std::vector<std::byte> constant;

  int64_t bytes() const { return shape.size() * size_of(dtype); }
};

/// Where a graph over sharded parameters waits for the transfers under way, and starts the next. Their values
/// live until the next such point.
struct TransferPoint {
  struct Part {
    int32_t value = -1;
    int64_t offset = 0;  // in bytes
    int64_t bytes = 0;
    int64_t owner = 0;
    int32_t source = -1;  // of a gather, on the owner: its shard
  };

  int64_t before_op = 0;
  std::vector<Part> gathers;
  std::vector<Part> reduces;
};

/// Ops in execution order, and the values that tensors refer to by index.
struct Graph {
  int64_t batch_size = 1;  // the maximum number of examples in one replay
  std::vector<Value> values;
  std::vector<Op> ops;
  std::map<std::string, int64_t> pool_bytes;
  int64_t input_bytes = 0;

  // From shard_graph().
  std::vector<TransferPoint> transfers;
  std::set<int64_t> sharding_ops;  // those that it added
  std::string announcement;        // the gathers of a graph that some ranks may not replay

  /// The value whose memory `tensor` uses.
  int32_t owner_of(const Tensor& tensor) const {
    return values[tensor.value].storage == Storage::slice ? values[tensor.value].base : tensor.value;
  }

  /// The name of the first value that an op writes, which identifies the op in messages.
  const std::string& result_name(const Op& op) const;

  double flops() const;
};

/// Drops the ops whose results nothing reads.
void remove_unused_ops(Graph& graph);

}  // namespace dew
