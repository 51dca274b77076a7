#include "train/step/orthogonalize.h"

#include <array>
#include <span>

namespace dew {
namespace {

/// Maps each singular value s to linear s + cubic s^3 + quintic s^5.
struct Quintic {
  float linear, cubic, quintic;
};

constexpr Quintic kOriginalStep{3.4445F, -4.7750F, 2.0315F};
constexpr std::array kOriginalSteps{kOriginalStep, kOriginalStep, kOriginalStep, kOriginalStep,
                                    kOriginalStep};

/// By the method of Amsel et al., "The Polar Express", as scripts/generate/polar_express.py computes them.
constexpr std::array kPolarExpressSteps{
    Quintic{8.1253F, -22.2394F, 15.6732F}, Quintic{4.0268F, -2.7784F, 0.4936F},
    Quintic{3.8715F, -2.7417F, 0.4999F}, Quintic{3.2532F, -2.3449F, 0.4620F}};

/// With G = X X^T, taken on the shorter side, a step is X' = (linear + P) X for P = cubic G + quintic G^2.
/// The next G follows from this one and P, so several steps can run on those small, symmetric matrices alone.
class NewtonSchulz {
 public:
  NewtonSchulz(Builder& graph, const std::string& name, Shape shape, int64_t batch)
      : graph_(graph),
        name_(name),
        batch_(batch),
        is_tall_(shape.rows > shape.cols),
        side_(std::min(shape.rows, shape.cols)) {}

  Tensor run(const Tensor& x, std::span<const Quintic> steps) const {
    Tensor gram = graph_.fixed_value(name_ + ".gram", x.dtype, {batch_ * side_, side_});
    graph_.emit(op::Matmul{.a = x,
                           .b = x,
                           .out = gram,
                           .transpose_a = is_tall_,
                           .transpose_b = !is_tall_,
                           .batch = batch_,
                           .symmetric = true});
    // The steps so far multiply X by scale + factor.
    float scale = 1;
    Tensor factor;
    for (const Quintic& step : steps) {
      const Tensor p = product(gram, gram, step.quintic, gram, step.cubic);
      if (factor) {
        const Tensor linear_terms = graph_.value_like(name_ + ".factor", p);
        graph_.emit(op::Axpby{.x = factor, .y = p, .out = linear_terms, .alpha = step.linear, .beta = scale});
        factor = product(factor, p, 1, linear_terms, 1);
      } else {
        factor = p;
      }
      scale *= step.linear;
      for (int side = 0; side < 2 && &step != &steps.back(); ++side)
        gram = product(gram, p, 1, gram, step.linear);
    }
    const Tensor next = graph_.value_like(name_ + ".orthogonal", x);
    graph_.emit(op::Matmul{.a = is_tall_ ? x : factor,
                           .b = is_tall_ ? factor : x,
                           .addend = x,
                           .out = next,
                           .batch = batch_,
                           .beta = scale});
    return next;
  }

 private:
  /// alpha a b + beta addend. All are polynomials in one Gram matrix, so they commute and the result is
  /// symmetric too.
  Tensor product(const Tensor& a, const Tensor& b, float alpha, const Tensor& addend, float beta) const {
    const Tensor out = graph_.value_like(name_ + ".factor", a);
    graph_.emit(op::Matmul{.a = a,
                           .b = b,
                           .addend = addend,
                           .out = out,
                           .transpose_b = true,
                           .batch = batch_,
                           .alpha = alpha,
                           .beta = beta,
                           .symmetric = true});
    return out;
  }

  Builder& graph_;
  const std::string& name_;
  int64_t batch_;
  bool is_tall_;
  int64_t side_;
};

bool suits_gram_iteration(Shape shape, DType dtype) {
  // A nearly square matrix is no larger than its Gram matrix. In bf16, rounding takes the singular values
  // past the quintics' range: even with two steps at a time, about one small matrix in a hundred diverges.
  return dtype == DType::f32 && 2 * std::max(shape.rows, shape.cols) >= 3 * std::min(shape.rows, shape.cols);
}

}  // namespace

Tensor orthogonalize(Builder& graph, const std::string& name, const Tensor& matrices, int64_t batch,
                     MuonCoefficients coefficients) {
  const Shape shape{matrices.rows / batch, matrices.cols};
  const bool is_original = coefficients == MuonCoefficients::original;
  const std::span<const Quintic> steps =
      is_original ? std::span<const Quintic>(kOriginalSteps) : kPolarExpressSteps;
  const size_t count =
      !is_original && suits_gram_iteration(shape, matrices.dtype) ? steps.size() : 1;  // at a time

  Tensor x = graph.value_like(name + ".normalized", matrices);
  graph.emit(op::Normalize{.x = matrices, .out = x, .batch = batch});
  const NewtonSchulz iteration(graph, name, shape, batch);
  for (size_t first = 0; first < steps.size(); first += count)
    x = iteration.run(x, steps.subspan(first, count));
  return x;
}

}  // namespace dew
