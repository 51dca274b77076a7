#pragma once

#include "base/error.h"

namespace dew {

/// In the message of a run that has diverged.
constexpr auto kDiverged = "training diverged";

/// A failure after which a run must not try to save: it has diverged, or a save has just failed.
class Unsavable : public DataError {
 public:
  using DataError::DataError;
};

}  // namespace dew
