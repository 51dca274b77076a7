#pragma once

#include <vector>

#include "backend/cpu/units/units.h"

namespace dew::test {

/// The real kernels of every processor's units, on scalar twins of their instructions.
std::vector<cpu::Units> unit_twins();

}  // namespace dew::test
