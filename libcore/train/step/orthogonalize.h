#pragma once

#include <string>

#include "graph/builder.h"

namespace dew {

/// The quintics of Muon's Newton-Schulz steps.
enum class MuonCoefficients : uint8_t {
  polar_express,  // four steps, each the best for the range of singular values that the one before leaves
  original,       // five equal steps, as in PyTorch's Muon
};

/// Takes the singular values of each of `batch` stacked matrices to near 1.
Tensor orthogonalize(Builder& graph, const std::string& name, const Tensor& matrices, int64_t batch,
                     MuonCoefficients coefficients);

}  // namespace dew
