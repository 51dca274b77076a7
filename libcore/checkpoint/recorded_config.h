#pragma once

#include <string>

#include "io/json/json.h"

namespace dew {

/// Adds the keys that an earlier release did not record, where its one way is no longer the default.
void complete_recorded_config(Json& config);
/// The same, on the JSON text that `source` holds.
std::string completed_config(const std::string& config, const std::string& source);

}  // namespace dew
