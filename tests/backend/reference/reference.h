#pragma once

#include <vector>

#include "backend/ops/ops.h"
#include "backend/reference/real.h"

// Every op, written as plainly as possible in float64. It shares no code with a back end.
namespace dew::test {

/// The elements of each tensor, found by the tensor's `value`.
using Contents = std::vector<std::vector<Real>>;

void run_reference(Op op, Contents& memory);

namespace reference {

// Here a tensor's data is an array of Real, whatever its dtype.
inline Real& at(const Tensor& tensor, int64_t index) {
  return tensor.as<Real>()[index];
}

inline Real& at(const Tensor& tensor, int64_t row, int64_t col) {
  return at(tensor, row * tensor.cols + col);
}

inline int64_t integer_at(const Tensor& tensor, int64_t index) {
  return static_cast<int64_t>(at(tensor, index).value);
}

/// An optional operand's element.
inline Real zero_or_at(const Tensor& tensor, int64_t index) {
  return tensor ? at(tensor, index) : Real();
}

template <class Term>
Real mean(int64_t count, Term term) {
  return sum(count, term) / static_cast<double>(count);
}

/// log(sum(exp(scores))), of at least one score.
Real log_sum_exp(const std::vector<Real>& scores);

void run(const op::Fill& op);
void run(const op::Copy& op);
void run(const op::Axpby& op);
void run(const op::Reduce& op);
void run(const op::Matmul& op);
void run(const op::SumRows& op);
void run(const op::Gather& op);
void run(const op::ScatterAdd& op);
void run(const op::Norm& op);
void run(const op::NormBackward& op);
void run(const op::Activate& op);
void run(const op::ActivateBackward& op);
void run(const op::Dropout& op);
void run(const op::CrossEntropy& op);
void run(const op::KlDivergence& op);
void run(const op::Regression& op);
void run(const op::SampledSoftmax& op);
void run(const op::LogisticMixture& op);
void run(const op::Modulate& op);
void run(const op::ModulateBackward& op);
void run(const op::Pool& op);
void run(const op::PoolBackward& op);

void run(const op::Rope& op);
void run(const op::RopeBackward& op);
void run(const op::Attention& op);
void run(const op::AttentionBackward& op);
void run(const op::DecodeAttention& op);

void run(const op::Clip& op);
void run(const op::AdamW& op);
void run(const op::SparseAdamW& op);
void run(const op::MuonMomentum& op);
void run(const op::Normalize& op);
void run(const op::MuonApply& op);

}  // namespace reference
}  // namespace dew::test
