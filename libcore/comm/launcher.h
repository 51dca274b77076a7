#pragma once

#include <memory>

#include "comm/transport.h"

namespace dew {

/// Whether mpirun or srun started this process as one of several. It only reads the environment.
bool is_one_of_several();

/// Loads MPI and starts it. Refuses a build without MPI, and a launch in which the ranks cannot meet.
std::unique_ptr<Transport> start_transport();

}  // namespace dew
