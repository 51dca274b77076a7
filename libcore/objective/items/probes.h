#pragma once

#include "objective/items/item_passes.h"

// Probes that measure the quality of frozen features.
namespace dew {

struct Features {
  int64_t width = 0;
  std::vector<float> values;  // [count, width]
  std::vector<int64_t> labels;

  int64_t count() const { return std::ssize(labels); }
  std::span<const float> row(int64_t index) const { return std::span(values).subspan(index * width, width); }
};

/// Of at most `limit` items, evenly spread over the split.
Features features_of(ItemPasses& passes, const ItemSplit& split, int64_t limit, FunctionRef<void()> pause);

/// The RMS distance of the unit-length vectors from their mean: near 1 if they are isotropic, and 0 if they
/// have collapsed.
double feature_spread(const Features& features);
/// The participation ratio of the covariance's eigenvalues: (sum)^2 / (sum of squares).
double feature_rank(const Features& features);

/// The accuracy on `test` of a ridge regression from the standardised features of `train` to their classes.
double linear_probe(const Features& train, const Features& test, int64_t classes);
/// The same for k-NN: the 20 nearest by cosine vote, each with the weight exp(cosine / 0.07).
double knn_probe(const Features& train, const Features& test, const EvalContext& context);

}  // namespace dew
