#pragma once

#include "interop/architecture.h"
#include "io/json/json.h"

namespace dew {

/// A model as one of the published architectures.
struct DescribedModel {
  const Architecture* architecture = nullptr;
  ModelConfig config;
};

}  // namespace dew
