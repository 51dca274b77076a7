#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/units/units.h"

namespace dew {

/// The instruction sets, such as "AVX2", that this build has kernels for and this processor runs; best first.
std::vector<std::string> cpu_targets();

/// Computes with the kernels of `target`, by default the best, and the best units. Its results do not depend
/// on the number of threads.
std::unique_ptr<Backend> make_cpu_backend(const std::string& target = "");
std::unique_ptr<Backend> make_cpu_backend(const std::string& target, const cpu::Units& units);

}  // namespace dew
