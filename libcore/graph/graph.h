#pragma once

#include <cstddef>
#include <map>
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
  int32_t base = -1;   // the value that a slice is part of
  int64_t offset = 0;  // bytes into the pool, the base or the block of inputs
  std::vector<std::byte> constant;

  int64_t bytes() const { return shape.size() * size_of(dtype); }
};

/// Ops in execution order, and the values that tensors refer to by index.
struct Graph {
  int64_t batch_size = 1;  // the maximum number of examples in one replay
  std::vector<Value> values;
  std::vector<Op> ops;
  std::map<std::string, int64_t> pool_bytes;
  int64_t input_bytes = 0;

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
