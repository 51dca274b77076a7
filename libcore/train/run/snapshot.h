#pragma once

#include <deque>
#include <span>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "model/weights.h"
#include "train/config/config.h"

namespace dew {

/// The tensors of one rank's checkpoint in host memory, under their names in the file. With an EMA, that is
/// stored under the weights' own names, so every reader of models gets it, and the raw weights count as
/// optimiser state. Frozen weights are left out. ShardedState serves several ranks.
class Snapshot {
 public:
  enum class Contents : uint8_t {
    model,  // the weights to sample from
    resumable,
  };
  struct Options {
    Contents contents = Contents::resumable;
    /// Unless empty, Size::room floats to copy the tensors into, so that training can continue during the
    /// write.
    std::span<float> room;
  };

  /// Where one tensor of a checkpoint lives.
  struct Place {
    std::string name;
    const Parameter* parameter = nullptr;
    std::string pool;
    int64_t pool_size = 0;
    int64_t offset = 0;
  };
  /// In the order of the file.
  static std::vector<Place> places_of(const ParameterLayout& layout, const TrainConfig& config,
                                      Contents contents = Contents::resumable);

  Snapshot(Weights& weights, const TrainConfig& config, Options options);

  /// A snapshot's size, computed without touching memory.
  struct Size {
    int64_t tensors = 0;
    int64_t bytes = 0;
    int64_t room = 0;  // floats, with the pools' padding
  };
  static Size size_of(const ParameterLayout& layout, const TrainConfig& config);

  /// Fills the weights, their average and the optimiser's state.
  static void restore(Weights& weights, const TrainConfig& config, const Checkpoint& checkpoint);

  std::span<const StoredTensor> tensors() const { return tensors_; }

 private:
  std::deque<HostView> views_;
  std::vector<StoredTensor> tensors_;
};

}  // namespace dew
