#pragma once

#include "checkpoint/checkpoint.h"
#include "io/json/settings.h"

namespace dew {

/// Adds the keys that an earlier release did not record, where its one way is no longer the default.
void complete_recorded_config(Json& config);
/// A checkpoint's config, so completed.
Json recorded_config(const Checkpoint& checkpoint);
/// Reads its `objective` section. Errors are DataErrors.
void read_recorded_objective(const Checkpoint& checkpoint, FunctionRef<void(Settings&)> read);

}  // namespace dew
