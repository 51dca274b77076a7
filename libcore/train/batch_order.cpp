#include "train/batch_order.h"

namespace dew {

std::vector<Example> BatchOrder::at(int64_t step) const {
  std::vector<Example> batch(share_.size());
  const Random noise = Random(config_.train.seed).fork("examples");
  int64_t place = (step - 1) * config_.train.batch + share_.begin;
  for (Example& example : batch) {
    const Mixture::Draw draw = data_.draw(config_.train.seed, place, examples_);
    example = {&data_.parts()[draw.part].dataset->split("train"), draw.index, noise.bits(place++),
               noise.fork("batch").bits(step)};
  }
  return batch;
}

}  // namespace dew
