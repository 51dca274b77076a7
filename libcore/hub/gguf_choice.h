#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hub/listing.h"

namespace dew::hub {

/// The parts, in order, of one GGUF model. `wanted` is the name of any part, or the end of a name, such as
/// "q4_k_m". Without it, the result is the only model, or empty where there is none. Where the choice is not
/// clear, a UsageError lists the models.
std::vector<RemoteFile> choose_gguf(const std::string& repository, const Listing& listing,
                                    const std::optional<std::string>& wanted);

}  // namespace dew::hub
