#pragma once

#include <vector>

#include "train/config/config.h"

namespace dew {

/// Which examples a rank trains on at each step. Its arguments must outlive it.
class BatchOrder {
 public:
  BatchOrder(const TrainConfig& config, const Mixture& data, World world)
      : config_(config),
        data_(data),
        share_(world.share_of(config.train.batch)),
        examples_(config.examples(data)) {}

  /// Steps count from 1.
  std::vector<Example> at(int64_t step) const;
  /// The place of this rank's first example in a whole batch.
  int64_t first() const { return share_.begin; }

 private:
  const TrainConfig& config_;
  const Mixture& data_;
  Range share_;
  std::vector<int64_t> examples_;  // of each dataset
};

}  // namespace dew
