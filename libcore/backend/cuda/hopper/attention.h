#pragma once

#include "backend/cuda/attention/flash.h"

namespace dew::cuda::hopper {

void run(const op::Attention& op, const Context& context);
void run(const op::AttentionBackward& op, const Context& context);
int64_t workspace_bytes(const op::AttentionBackward& op);

/// Flash attention on wgmma, for compute capability 9.0 alone.
inline constexpr flash::Kernels kFlashKernels{run, run, workspace_bytes};

}  // namespace dew::cuda::hopper
