#include "objective/table/negative_sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace dew {

NegativeSampler::NegativeSampler(std::string name, const Column& column, int64_t count)
    : name_(std::move(name)),
      count_(count),
      ends_(column.classes(), 1 / static_cast<double>(column.classes())) {
  const auto events = static_cast<double>(std::reduce(column.counts.begin(), column.counts.end()));
  for (size_t id = kFirstLabelId; const int64_t occurrences : column.counts)
    ends_[id++] += static_cast<double>(occurrences) / std::max(events, 1.0);
  std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
  for (const double total = ends_.back(); double& end : ends_) end /= total;
}

layers::Negatives NegativeSampler::declare(Builder& graph) const {
  return {.ids = graph.fixed_input(name_ + ".negatives", DType::i32, {count_, 1}),
          .corrections = graph.fixed_input(name_ + ".corrections", DType::f32, {count_, 1})};
}

void NegativeSampler::fill(Inputs& inputs, Random random) const {
  if (!inputs.has(name_ + ".negatives")) return;  // only training samples
  const std::span<int32_t> ids = inputs.get<int32_t>(name_ + ".negatives");
  const std::span<float> corrections = inputs.get<float>(name_ + ".corrections");
  for (int64_t index = 0; index < count_; ++index) {
    const auto end = std::ranges::upper_bound(ends_, random.uniform(index));
    const double probability = *end - (end == ends_.begin() ? 0 : end[-1]);
    ids[index] = static_cast<int32_t>(end - ends_.begin());
    corrections[index] = static_cast<float>(std::log(probability * static_cast<double>(count_)));
  }
}

}  // namespace dew
