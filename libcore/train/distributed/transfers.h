#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/memory.h"
#include "train/distributed/shards.h"

namespace dew {

/// A collective operation at one point of a graph's replay.
struct Transfer {
  enum class Kind : uint8_t { reduce, broadcast };  // as Collectives has them
  struct Part {
    std::string pool;  // of floats, unless it is the weights in bf16
    Shards::Shard shard;
  };

  int64_t after_ops = 0;
  Kind kind = Kind::reduce;
  std::vector<Part> parts;
  bool is_awaited = true;  // otherwise it overlaps the following ops
  Mesh::Axis axis = Mesh::Axis::replicas;

  void add(const std::string& pool, const std::vector<Shards::Shard>& shards);
  void start(Memory& memory) const;
};

/// Sends the gradients to their owners in buckets, each as soon as the backward pass has finished with it.
std::vector<Transfer> gradient_buckets(const Graph& pass, const ParameterLayout& layout,
                                       const Shards& shards);

/// Broadcasts the new weights that a pass reads, in the type in which it reads them. Each bucket travels
/// while the ops of the one before it run.
std::vector<Transfer> weight_buckets(const Graph& pass, const ParameterLayout& layout, const Shards& shards);

/// Sums the floats of `parts` on the first rank and broadcasts them, so that all ranks have the same bits.
std::vector<Transfer> all_reduce(int64_t after_ops, const std::vector<Transfer::Part>& parts,
                                 const Mesh& mesh);

}  // namespace dew
