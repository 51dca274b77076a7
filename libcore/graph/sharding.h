#pragma once

#include <vector>

#include "base/world.h"
#include "graph/parameters.h"

namespace dew {

/// Which rank of a group holds which rows of each parameter, as in FSDP. A block's matrix goes to one rank
/// whole, so that Muon needs no transfer of its own. Larger tables are split by rows.
class Sharding {
 public:
  struct Shard {
    Range rows;  // of the padded shape
    int64_t owner = 0;
  };

  /// Refuses a group in which a rank would have nothing to train.
  Sharding(const ParameterLayout& whole, int64_t class_multiple, World group);

  World group() const { return group_; }
  /// In the order of their rows.
  const std::vector<Shard>& shards_of(const Parameter& parameter) const { return shards_.at(parameter.name); }
  /// Empty where this rank holds none.
  Range own_rows(const Parameter& parameter) const;
  /// This rank's shards, laid out as if they were a model. They keep their parameters' names.
  const ParameterLayout& own() const { return own_; }
  /// The rank that holds the most.
  int64_t fullest_rank() const;

 private:
  void assign(const ParameterLayout& whole, bool trainable, int64_t row_multiple);
  ParameterLayout lay_out(const ParameterLayout& whole, int64_t class_multiple) const;

  World group_;
  int64_t largest_matrix_ = 0;   // in elements
  std::vector<int64_t> totals_;  // of each rank, likewise
  std::map<std::string, std::vector<Shard>> shards_;
  ParameterLayout own_{{}, 1};
};

}  // namespace dew
