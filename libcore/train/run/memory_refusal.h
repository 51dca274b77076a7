#pragma once

#include "train/config/config.h"

namespace dew {

/// Throws for a step that does not fit on its device. The error gives the sizes, and the remedies in the
/// order of what they save.
[[noreturn]] void refuse_for_memory(const TrainConfig& config, const Weights& weights,
                                    const StepOptions& options);

}  // namespace dew
