#pragma once

#include <fmt/format.h>

#include <array>

#include "backend/op_case.h"

namespace dew::test {

void add_fill_cases(OpCases& cases);
void add_copy_cases(OpCases& cases);
void add_axpby_cases(OpCases& cases);
void add_reduce_cases(OpCases& cases);
void add_sum_rows_cases(OpCases& cases);
void add_embedding_cases(OpCases& cases);
void add_norm_cases(OpCases& cases);
void add_activation_cases(OpCases& cases);
void add_dropout_cases(OpCases& cases);
void add_cross_entropy_cases(OpCases& cases);
void add_kl_divergence_cases(OpCases& cases);
void add_regression_cases(OpCases& cases);
void add_sampled_softmax_cases(OpCases& cases);
void add_logistic_mixture_cases(OpCases& cases);
void add_modulate_cases(OpCases& cases);
void add_pool_cases(OpCases& cases);

void add_matmul_cases(OpCases& cases);
void add_packed_cases(OpCases& cases);

void add_rope_cases(OpCases& cases);
void add_attention_cases(OpCases& cases);
void add_decode_attention_cases(OpCases& cases);

void add_clip_cases(OpCases& cases);
void add_adamw_cases(OpCases& cases);
void add_sparse_adamw_cases(OpCases& cases);
void add_muon_cases(OpCases& cases);

/// One op, or ops that belong together.
struct Family {
  const char* name;
  void (*add_cases)(OpCases&);
};

inline constexpr auto kFamilies = std::to_array<Family>({
    {"fill", add_fill_cases},
    {"copy", add_copy_cases},
    {"axpby", add_axpby_cases},
    {"reduce", add_reduce_cases},
    {"matmul", add_matmul_cases},
    {"packed", add_packed_cases},
    {"sum_rows", add_sum_rows_cases},
    {"embedding", add_embedding_cases},
    {"norm", add_norm_cases},
    {"activation", add_activation_cases},
    {"dropout", add_dropout_cases},
    {"rope", add_rope_cases},
    {"attention", add_attention_cases},
    {"decode_attention", add_decode_attention_cases},
    {"cross_entropy", add_cross_entropy_cases},
    {"kl_divergence", add_kl_divergence_cases},
    {"regression", add_regression_cases},
    {"sampled_softmax", add_sampled_softmax_cases},
    {"logistic_mixture", add_logistic_mixture_cases},
    {"modulate", add_modulate_cases},
    {"pool", add_pool_cases},
    {"clip", add_clip_cases},
    {"adamw", add_adamw_cases},
    {"sparse_adamw", add_sparse_adamw_cases},
    {"muon", add_muon_cases},
});

inline std::deque<OpCase> cases_of(const Family& family, DType compute) {
  OpCases cases{.compute = compute};
  family.add_cases(cases);
  return std::move(cases.all);
}

constexpr DType kF32 = DType::f32;

/// One element, primes, whole vectors, just past a vector, a warp and a block, and enough for several tasks.
inline constexpr auto kAwkwardShapes =
    std::to_array<Shape>({{1, 1}, {3, 7}, {5, 17}, {4, 64}, {67, 33}, {2, 1031}, {9, 768}, {531, 257}});

/// A number for each row, such as its loss. Such columns are f32 whatever the compute type.
inline constexpr auto kColumnShapes = std::to_array<Shape>({{37, 1}, {512, 1}});

inline constexpr std::array kActivations{
    op::Activation::none, op::Activation::gelu,    op::Activation::relu,    op::Activation::silu,
    op::Activation::tanh, op::Activation::sigmoid, op::Activation::gelu_erf};

inline std::string label(Shape shape) {
  return fmt::format("[{}, {}]", shape.rows, shape.cols);
}

/// An optional operand. It stays in the case when it is absent from the op, and must then be left alone.
inline Tensor when(bool present, const Tensor& tensor) {
  return present ? tensor : Tensor();
}

/// The types of an operand that has the compute type or f32.
inline std::vector<DType> compute_and_f32(const OpCases& cases) {
  if (cases.compute == kF32) return {kF32};
  return {cases.compute, kF32};
}

/// Adds a case that starts as `forward` ends, for the backward op.
inline OpCase& add_backward(OpCases& cases, const OpCase& forward) {
  OpCase& backward = cases.all.emplace_back(forward);
  backward.compute_first(forward.op);
  return backward;
}

}  // namespace dew::test
