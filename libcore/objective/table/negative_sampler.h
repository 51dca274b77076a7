#pragma once

#include <vector>

#include "base/random.h"
#include "data/table/schema.h"
#include "graph/executor.h"
#include "graph/losses.h"

namespace dew {

/// Draws the negatives of a sampled softmax: half by how often labels occur in training, so that popular ones
/// are always there, and half evenly, so that none is left out.
class NegativeSampler {
 public:
  /// `name` starts the names of its inputs.
  NegativeSampler(std::string name, const Column& column, int64_t count);

  layers::Negatives declare(Builder& graph) const;
  void fill(Inputs& inputs, Random random) const;

 private:
  std::string name_;
  int64_t count_;
  std::vector<double> ends_;  // the cumulative probability of each id
};

}  // namespace dew
