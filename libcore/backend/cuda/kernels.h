#pragma once

#include "backend/cuda/runtime/context.h"
#include "backend/ops/ops.h"

// The ops that need nothing prepared. Each run() only queues kernels, with grids that the shapes alone
// decide, so it can be captured.
namespace dew::cuda {

void run(const op::Fill& op, const Context& context);
void run(const op::Copy& op, const Context& context);
void run(const op::Axpby& op, const Context& context);
void run(const op::Reduce& op, const Context& context);
void run(const op::SumRows& op, const Context& context);
void run(const op::Gather& op, const Context& context);
void run(const op::ScatterAdd& op, const Context& context);
void run(const op::Norm& op, const Context& context);
void run(const op::NormBackward& op, const Context& context);
void run(const op::Activate& op, const Context& context);
void run(const op::ActivateBackward& op, const Context& context);
void run(const op::Dropout& op, const Context& context);
void run(const op::Rope& op, const Context& context);
void run(const op::RopeBackward& op, const Context& context);
void run(const op::DecodeAttention& op, const Context& context);
void run(const op::CrossEntropy& op, const Context& context);
void run(const op::KlDivergence& op, const Context& context);
void run(const op::Regression& op, const Context& context);
void run(const op::SampledSoftmax& op, const Context& context);
void run(const op::LogisticMixture& op, const Context& context);
void run(const op::Modulate& op, const Context& context);
void run(const op::ModulateBackward& op, const Context& context);
void run(const op::Pool& op, const Context& context);
void run(const op::PoolBackward& op, const Context& context);
void run(const op::Clip& op, const Context& context);
void run(const op::AdamW& op, const Context& context);
void run(const op::SparseAdamW& op, const Context& context);
void run(const op::MuonMomentum& op, const Context& context);
void run(const op::Normalize& op, const Context& context);
void run(const op::MuonApply& op, const Context& context);

/// A Gather from packed weights. Without ids it takes every row.
void unpack(const op::Gather& op, const Context& context);

/// Each is enough for any smaller number of rows too.
int64_t workspace_bytes(const op::Reduce& op);
int64_t workspace_bytes(const op::SumRows& op);
int64_t workspace_bytes(const op::ScatterAdd& op);
int64_t workspace_bytes(const op::NormBackward& op);
int64_t workspace_bytes(const op::ActivateBackward& op);
int64_t workspace_bytes(const op::RopeBackward& op);
int64_t workspace_bytes(const op::DecodeAttention& op);
int64_t workspace_bytes(const op::Normalize& op);

}  // namespace dew::cuda
