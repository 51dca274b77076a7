#pragma once

#include <string_view>
#include <variant>

#include "backend/ops/layer_ops.h"
#include "backend/ops/optimizer_ops.h"
#include "backend/ops/per_example_ops.h"
#include "backend/ops/table_loss_ops.h"
#include "base/function_ref.h"

namespace dew {

using Op =
    std::variant<op::Fill, op::Copy, op::Axpby, op::Reduce, op::Matmul, op::SumRows, op::Gather,
                 op::ScatterAdd, op::Norm, op::NormBackward, op::Activate, op::ActivateBackward, op::Dropout,
                 op::Rope, op::RopeBackward, op::Attention, op::AttentionBackward, op::DecodeAttention,
                 op::CrossEntropy, op::KlDivergence, op::Regression, op::SampledSoftmax, op::LogisticMixture,
                 op::Modulate, op::ModulateBackward, op::Pool, op::PoolBackward, op::Clip, op::AdamW,
                 op::SparseAdamW, op::MuonMomentum, op::Normalize, op::MuonApply>;

std::string_view name_of(const Op& op);

/// Calls `visit` on each operand that is present.
void for_each_operand(Op& op, FunctionRef<void(Tensor&, op::Access)> visit);
void for_each_operand(const Op& op, FunctionRef<void(const Tensor&, op::Access)> visit);

/// Throws, naming the op and the operand, unless the shapes and types fit together.
void check_shapes(const Op& op);

/// The multiplications and additions of the op's matrix products. Masked attention scores do not count.
double flops_of(const Op& op);

}  // namespace dew
