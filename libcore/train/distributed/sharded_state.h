#pragma once

#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "comm/ranks.h"
#include "model/weights.h"
#include "train/config/config.h"

namespace dew {

/// Presents the state of a job of several ranks as the whole tensors that a checkpoint holds. Each value
/// comes from the rank that updates it. Its arguments must outlive it.
class ShardedState {
 public:
  /// Every rank makes one at the same point.
  ShardedState(Weights& weights, const TrainConfig& config, Ranks& ranks);

  /// For the lead, inside a Ranks::lead_and_serve() in which the others call serve().
  RemoteTensors tensors();
  /// The same, fetched at once, so that training can continue without changing them.
  RemoteTensors copy();
  void serve(std::string_view request);

  /// Reads what this rank holds, and nothing else.
  void restore(const Checkpoint& checkpoint);

 private:
  /// Values of one tensor that lie together in one rank's pool.
  struct Run {
    size_t tensor = 0;
    Range range;        // of the tensor
    int64_t place = 0;  // in the pool
    int64_t rank = 0;
  };
  struct Pool {
    std::string name;
    int64_t size = 0;  // on this rank
  };

  void gather_on_lead(const TensorChunk::Part& part, std::span<float> values);
  std::byte* address_of(const Run& run, int64_t element);

  Weights& weights_;
  Ranks& ranks_;
  std::vector<TensorEntry> entries_;
  std::vector<Pool> pools_;                // of each entry
  std::vector<std::vector<Run>> updated_;  // of each entry, by all ranks
  std::vector<Run> held_;                  // by this one, which includes weights that a replica updates
};

}  // namespace dew
