#include "backend/ops/ops.h"

#include <algorithm>

namespace dew {
namespace {

template <class AttentionOp>
double attention_flops(const AttentionOp& op, int products) {
  const int64_t window = op.window > 0 ? std::min(op.window, op.length) : op.length;
  const int64_t causal_pairs = window * (window + 1) / 2 + (op.length - window) * window;
  const int64_t pairs = op.causal ? causal_pairs : 2 * causal_pairs - op.length;
  const double keys = static_cast<double>(pairs) / static_cast<double>(op.length);  // a query's mean
  return 2.0 * products * keys * static_cast<double>(op.qkv.rows * op.heads.query_width());
}

}  // namespace

std::string_view name_of(const Op& op) {
  return std::visit([](const auto& typed) { return std::string_view(typed.kName); }, op);
}

void for_each_operand(Op& op, FunctionRef<void(Tensor&, op::Access)> visit) {
  std::visit([&](auto& typed) { typed.operands(op::Operands(visit)); }, op);
}

void for_each_operand(const Op& op, FunctionRef<void(const Tensor&, op::Access)> visit) {
  Op copy = op;
  for_each_operand(copy, [&](Tensor& tensor, op::Access access) { visit(tensor, access); });
}

double flops_of(const Op& op) {
  if (const auto* matmul = std::get_if<op::Matmul>(&op)) {
    return 2.0 * static_cast<double>(matmul->out.size()) * static_cast<double>(matmul->k());
  }
  if (const auto* forward = std::get_if<op::Attention>(&op)) return attention_flops(*forward, 2);
  if (const auto* backward = std::get_if<op::AttentionBackward>(&op)) return attention_flops(*backward, 4);
  return 0;
}

}  // namespace dew
