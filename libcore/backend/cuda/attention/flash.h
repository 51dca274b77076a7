#pragma once

#include "backend/cuda/runtime/context.h"
#include "backend/ops/ops.h"

// Attention on tensor cores, never holding more than a tile of scores. The bf16 tensors and the workspace
// must start at multiples of 16 bytes, as every row of a planned value does. Others are refused.
namespace dew::cuda::flash {

/// For bf16 heads of 64 or 128.
constexpr bool supports(DType dtype, const op::Heads& heads) {
  return dtype == DType::bf16 && (heads.dim == 64 || heads.dim == 128);
}

/// One implementation. The forward op needs no workspace.
struct Kernels {
  void (*forward)(const op::Attention&, const Context&);
  void (*backward)(const op::AttentionBackward&, const Context&);
  int64_t (*backward_bytes)(const op::AttentionBackward&);

  void run(const op::Attention& op, const Context& context) const { forward(op, context); }
  void run(const op::AttentionBackward& op, const Context& context) const { backward(op, context); }
  static int64_t workspace_bytes(const op::Attention& /*op*/) { return 0; }
  int64_t workspace_bytes(const op::AttentionBackward& op) const { return backward_bytes(op); }
};

void run(const op::Attention& op, const Context& context);
void run(const op::AttentionBackward& op, const Context& context);
int64_t workspace_bytes(const op::AttentionBackward& op);

/// On mma.sync, for every card.
inline constexpr Kernels kKernels{run, run, workspace_bytes};

}  // namespace dew::cuda::flash
