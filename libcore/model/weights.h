#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/builder.h"
#include "graph/memory.h"
#include "graph/sharding.h"

namespace dew {

/// A model's parameters on a back end: f32 master weights, and a bf16 copy if that is the compute type and
/// they are not sharded. Graphs made from options() run on memory(). Nothing is allocated until it is used.
class Weights {
 public:
  /// The matrices that `packing` picks are kept only as panels, and cannot be trained. A WeightLoader fills
  /// them. Where `shard_group` has several ranks, each holds only its shards.
  Weights(Backend& backend, std::vector<ParameterSpec> specs, DType compute = DType::f32,
          const Packing& packing = nullptr, World shard_group = {});

  const ParameterLayout& layout() const { return layout_; }
  /// What this rank's pools hold: its shards, or else the whole layout.
  const ParameterLayout& held() const { return sharding_ ? sharding_->own() : layout_; }
  /// The row of a parameter at which its part of held() starts.
  int64_t first_held_row(const Parameter& parameter) const {
    return sharding_ ? sharding_->own_rows(parameter).begin : 0;
  }
  /// Null unless they are sharded.
  const Sharding* sharding() const { return sharding_.get(); }
  World shard_group() const { return sharding_ ? sharding_->group() : World{}; }
  Memory& memory() { return memory_; }
  Backend& backend() const { return memory_.backend(); }
  DType compute() const { return compute_; }
  /// Their size on the back end.
  int64_t bytes() const;

  /// Makes later graphs trade exactness for speed. See BuildOptions::rounds_activations.
  void round_activations() { rounds_activations_ = true; }
  /// For a graph of `batch_size` examples over these weights.
  BuildOptions options(int64_t batch_size) const;

  /// The masters, laid out as held() says, to read.
  HostView view();
  /// Lets `change` write the masters, then brings the back end's copies up to date.
  void edit(FunctionRef<void(std::span<float>)> change);
  /// Brings the bf16 copy up to date, where there is one.
  void round_masters();

  /// Initialises every dense parameter. A value depends only on the seed, the parameter's name and its index.
  void initialize(uint64_t seed);

 private:
  ParameterLayout layout_;
  std::unique_ptr<Sharding> sharding_;
  Memory memory_;
  DType compute_;
  bool rounds_activations_ = false;
};

/// Emits the op that refreshes the first `size` bf16 weights from their masters. Nothing where there are
/// none.
void build_rounding(Builder& graph, int64_t size);

/// One parameter's part of a flat buffer, without its padding.
inline std::span<float> part_of(std::span<float> flat, const Parameter& parameter) {
  return flat.subspan(parameter.offset, parameter.shape.size());
}

}  // namespace dew
