#pragma once

#include "backend/backend.h"

namespace dew {

/// Runs a tiny model on `device`, in each precision, and gives `cpu` each op with the inputs that
/// the device had. So rounding does not add up from op to op, and the tolerances can be tight. Throws a
/// DataError that names the first op to differ. Otherwise returns the largest error, as a fraction of its
/// tolerance.
double check_against_cpu(Backend& device, Backend& cpu);

/// Reduces and broadcasts a few known values, and throws a DataError if they arrive wrong. Every rank must
/// call it.
void check_transfers(Backend& device, Collectives& collectives, World world);

}  // namespace dew
