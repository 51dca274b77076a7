#pragma once

#include <memory>

#include "backend/collectives.h"
#include "backend/cuda/runtime/context.h"

namespace dew::cuda {

/// Transfers on a stream of their own, ordered with `compute` by events. Waits for every rank to call it. A
/// thread watches for errors in the network, and ends the job on one.
std::unique_ptr<Collectives> connect_gpus(cudaStream_t compute, const Rendezvous& rendezvous);

}  // namespace dew::cuda
