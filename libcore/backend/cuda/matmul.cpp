#include "backend/cuda/matmul.h"

#include "backend/cuda/kernels.h"

namespace dew::cuda {
namespace {

/// An epilogue's operands are offered only at the usual alignment, which needs no rare kernel.
bool is_aligned(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0;
}

/// All of the op but its activation.
Product linear_part(const op::Matmul& op) {
  const auto stack = [&](const Tensor& tensor, bool transpose) {
    return Matrices{.data = tensor.data,
                    .dtype = tensor.dtype,
                    .rows = tensor.rows / op.batch,
                    .cols = tensor.cols,
                    .transpose = transpose};
  };
  return {.a = stack(op.a, op.transpose_a),
          .b = stack(op.b, op.transpose_b),
          .out = stack(op.out, false),
          .batch = op.batch,
          .alpha = op.alpha,
          .beta = op.beta,
          .addend = op.addend ? op.addend.data : nullptr,
          .bias = op.bias ? op.bias.data : nullptr};
}

bool has_epilogue_for_activation(const op::Matmul& op, const Multiplier& multiplier) {
  if (op.batch > 1 || !is_aligned(op.bias)) return false;
  // ReLU's extra output is a mask of bits, not its input.
  if (op.activation == op::Activation::relu) return !op.pre_activation;
  // NVIDIA does not say how exact its tanh is, so f32 results keep to our own.
  if (op.activation != op::Activation::gelu || op.out.dtype != DType::bf16 || !multiplier.fuses_gelu())
    return false;
  return !op.pre_activation || (op.n() % 8 == 0 && is_aligned(op.pre_activation));
}

/// The bias plus the addend would be rounded in a bf16 `out`, before the product is added.
bool needs_f32_sums(const op::Matmul& op) {
  return op.bias && op.addend && op.out.dtype == DType::bf16;
}

Task prepare_onto_bias(const op::Matmul& op, const Multiplier& multiplier) {
  Product product = linear_part(op);
  product.bias = nullptr;
  product.addend = op.out.data;
  product.beta = 1;
  return in_order({[op](const Context& context) { spread_bias(op, context); }, multiplier.prepare(product)});
}

Task prepare_with_unfused_bias(const op::Matmul& op, const Multiplier& multiplier, std::byte* workspace) {
  if (!needs_f32_sums(op)) return prepare_onto_bias(op, multiplier);

  op::Matmul sums = op;
  sums.out = {workspace, DType::f32, op.out.rows, op.out.cols};
  const op::Copy rounding{.x = sums.out, .out = op.out};
  return in_order(
      {prepare_onto_bias(sums, multiplier), [rounding](const Context& context) { run(rounding, context); }});
}

Task prepare_linear(const op::Matmul& op, const Multiplier& multiplier, std::byte* workspace) {
  if (!op.bias) return multiplier.prepare(linear_part(op));
  const auto unfused = [op, &multiplier, workspace] {
    return prepare_with_unfused_bias(op, multiplier, workspace);
  };
  return is_aligned(op.bias) ? multiplier.prepare_or(linear_part(op), unfused) : unfused();
}

Task prepare_with_unfused_activation(const op::Matmul& op, const Multiplier& multiplier,
                                     std::byte* workspace) {
  op::Matmul linear = op;
  if (op.pre_activation) linear.out = op.pre_activation;
  const op::Activate activate{.x = linear.out, .out = op.out, .activation = op.activation};
  return in_order({prepare_linear(linear, multiplier, workspace),
                   [activate](const Context& context) { run(activate, context); }});
}

/// Where packed weights are unpacked to.
Tensor dense_weights(const op::Matmul& op, std::byte* workspace) {
  return op.packed ? Tensor{workspace, op.a.dtype, op.b_shape().rows, op.b_shape().cols} : Tensor{};
}

int64_t dense_bytes(const op::Matmul& op) {
  return round_up(dense_weights(op, nullptr).bytes(), kAlignment);
}

}  // namespace

int64_t workspace_bytes(const op::Matmul& op) {
  return dense_bytes(op) + (needs_f32_sums(op) ? op.out.size() * size_of(DType::f32) : 0);
}

Task prepare(const op::Matmul& op, const Multiplier& multiplier, std::byte* workspace) {
  if (op.packed) {
    op::Matmul dense = op;
    dense.b = dense_weights(op, workspace);
    dense.packed = {};
    const op::Gather rows{.packed = op.packed, .out = dense.b};
    return in_order({[rows](const Context& context) { unpack(rows, context); },
                     prepare(dense, multiplier, workspace + dense_bytes(op))});
  }
  if (op.activation == op::Activation::none) return prepare_linear(op, multiplier, workspace);
  const auto unfused = [op, &multiplier, workspace] {
    return prepare_with_unfused_activation(op, multiplier, workspace);
  };
  if (!has_epilogue_for_activation(op, multiplier)) return unfused();
  Product product = linear_part(op);
  product.activation = op.activation;
  if (op.pre_activation) product.pre_activation = op.pre_activation.data;
  return multiplier.prepare_or(product, unfused);
}

}  // namespace dew::cuda
