#pragma once

#include <vector>

#include "base/world.h"
#include "graph/parameters.h"

namespace dew {

/// Which of the replicas updates each trainable weight that they all hold, and keeps the optimiser's state
/// for it, as in ZeRO-1.
class Shards {
 public:
  struct Shard {
    Range range;  // of the flat buffer
    int64_t owner = 0;
  };

  /// The parameters before `whole_end` are assigned whole, balancing Muon's work. The rest is split evenly.
  Shards(const ParameterLayout& layout, int64_t whole_end, World world);

  World world() const { return world_; }

  /// Each gives its part of `range`, in order.
  std::vector<Shard> all_in(Range range) const;
  std::vector<Range> own_in(Range range) const;
  std::vector<Range> others_in(Range range) const;
  int64_t own_size(Range range) const;

 private:
  void assign_matrices(const ParameterLayout& layout, int64_t whole_end);
  void add(int64_t end, int64_t owner);

  World world_;
  std::vector<Shard> shards_;
};

}  // namespace dew
