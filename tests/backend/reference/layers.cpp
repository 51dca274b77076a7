#include <algorithm>
#include <numbers>

#include "backend/reference/reference.h"

namespace dew::test::reference {
namespace {

using op::Activation;

constexpr double kGeluScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;
/// The bound of PTX's tanh.approx, which cuBLASLt's GELU epilogue may use. It shows in the negative tail.
constexpr double kFastTanhError = 0x1p-11;

Real sigmoid(Real x) {
  return 0.5 * (1 + tanh(0.5 * x));
}

Real gelu_tanh(Real x) {
  return tanh(kGeluScale * (x + kGeluCubic * x * x * x));
}

/// The normal distribution's density and its integral.
Real normal_density(Real x) {
  return exp(-0.5 * x * x) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

Real normal_below(Real x) {
  return {std::erfc(-x.value / std::numbers::sqrt2) / 2, x.error * normal_density(x).value + kSlack};
}

Real activate(Activation activation, Real x) {
  switch (activation) {
    case Activation::gelu: return 0.5 * x * (1 + gelu_tanh(x));
    case Activation::gelu_erf: return x * normal_below(x);
    case Activation::relu: return {std::max(x.value, 0.0), x.error};
    case Activation::silu: return x * sigmoid(x);
    case Activation::tanh: return tanh(x);
    case Activation::sigmoid: return sigmoid(x);
    default: return x;
  }
}

Real derivative(Activation activation, Real x) {
  switch (activation) {
    case Activation::gelu: {
      const Real t = gelu_tanh(x);
      return 0.5 * (1 + t) + 0.5 * x * (1 - t * t) * kGeluScale * (1 + 3 * kGeluCubic * x * x);
    }
    case Activation::gelu_erf: return normal_below(x) + x * normal_density(x);
    case Activation::relu: return x.value > 0 ? 1 : 0;
    case Activation::silu: return sigmoid(x) * (1 + x * (1 - sigmoid(x)));
    case Activation::tanh: return 1 - tanh(x) * tanh(x);
    case Activation::sigmoid: return sigmoid(x) * (1 - sigmoid(x));
    default: return 1;
  }
}

/// Element (row, col) of a packed matrix, before any rounding.
Real unpacked(const op::Panels& matrix, int64_t row, int64_t col) {
  if (matrix.is_q4()) {
    const auto byte =
        static_cast<int>(at(matrix.values, row / 16, 64 * (col / 8) + 4 * (row % 16) + col % 4).value);
    const Real* pair = &at(matrix.scales, row / 16, 32 * (col / 32) + 2 * (row % 16));
    return (col % 8 < 4 ? byte % 16 : byte / 16) * pair[0].value + pair[1].value;
  }
  if (matrix.values.dtype == DType::f32) return at(matrix.values, row / 16, 16 * col + row % 16);
  if (!matrix.scales) return at(matrix.values, row / 16, 32 * (col / 2) + 2 * (row % 16) + col % 2);
  return at(matrix.values, row / 16, 64 * (col / 4) + 4 * (row % 16) + col % 4).value *
         at(matrix.scales, row / 16, 16 * (col / 64) + row % 16).value;
}

/// Row i of A in product `matrix` of the batch, with what a back end may round away.
std::vector<Real> left_row(const op::Matmul& op, int64_t matrix, int64_t i) {
  const int64_t k = op.k();
  std::vector<Real> row(k);
  for (int64_t p = 0; p < k; ++p)
    row[p] = op.transpose_a ? at(op.a, matrix * k + p, i) : at(op.a, matrix * op.m() + i, p);
  if (!op.packed || op.a.dtype == DType::bf16) return row;
  const auto allow_levels = [&](int64_t first, int64_t end, double levels) {
    double largest = 0;
    for (int64_t p = first; p < end; ++p) largest = std::max(largest, std::abs(row[p].value));
    for (int64_t p = first; p < end; ++p) row[p].error = std::max(row[p].error, largest / levels / 2);
  };
  if (op.packed.values.dtype == DType::i8) allow_levels(0, k, op::Matmul::kLevels);
  const int64_t group = op.packed.is_q4() ? 32 : 64;
  for (int64_t p = 0; op.rounds_a && op.packed.scales && p < k; p += group)
    allow_levels(p, std::min(k, p + group), 127);
  for (int64_t p = 0; op.rounds_a && op.packed.values.dtype == DType::bf16 && p < k; ++p)
    row[p] = held_as(DType::bf16, row[p]);
  return row;
}

/// Element (p, j) of B.
Real right_element(const op::Matmul& op, int64_t matrix, int64_t p, int64_t j) {
  const auto [row, col] = op.transpose_b ? std::pair(j, p) : std::pair(p, j);
  if (op.packed) return nearest_in(op.a.dtype, unpacked(op.packed, row, col).value);
  return at(op.b, matrix * (op.b.rows / op.batch) + row, col);
}

void score_row(const op::CrossEntropy& op, int64_t row) {
  const Real weight = at(op.weights, row);
  const int64_t target = integer_at(op.targets, row);
  const std::vector<Real> logits(&at(op.logits, row, 0), &at(op.logits, row, 0) + op.classes);
  const Real log_sum = log_sum_exp(logits);
  const auto best =
      std::max_element(logits.begin(), logits.end(), [](Real x, Real y) { return x.value < y.value; });
  at(op.losses, row) = weight * (log_sum - logits[target]);
  if (op.hits) at(op.hits, row) = best - logits.begin() == target ? 1 : 0;
  if (!op.scale) return;
  for (int64_t col = 0; col < op.classes; ++col) {
    const Real probability = exp(logits[col] - log_sum);
    at(op.logits, row, col) = at(op.scale, 0) * weight * (probability - (col == target ? 1 : 0));
  }
}

std::vector<Real> log_softmax(const op::KlDivergence& op, const Tensor& logits, int64_t row) {
  std::vector<Real> logs(op.classes);
  for (int64_t col = 0; col < op.classes; ++col) {
    const Real logit = at(logits, row, col);
    logs[col] = (std::isinf(logit.value) ? -1e9 : logit) / op.temperature;  // an infinity has no error bound
  }
  const Real log_sum = log_sum_exp(logs);
  for (Real& one : logs) one = one - log_sum;
  return logs;
}

void score_row(const op::KlDivergence& op, int64_t row) {
  const Real weight = at(op.weights, row);
  const std::vector<Real> log_p = log_softmax(op, op.teacher, row);
  const std::vector<Real> log_q = log_softmax(op, op.logits, row);
  at(op.losses, row) =
      weight * sum(op.classes, [&](int64_t col) { return exp(log_p[col]) * (log_p[col] - log_q[col]); });
  for (int64_t col = 0; op.scale && col < op.classes; ++col)
    at(op.logits, row, col) = at(op.scale, 0) * weight * (exp(log_q[col]) - exp(log_p[col])) / op.temperature;
}

template <class LossOp>
void score_rows(const LossOp& op) {
  for (int64_t row = 0; row < op.logits.rows; ++row) {
    const bool counts = at(op.weights, row).value != 0;
    at(op.losses, row) = 0;
    if (counts) score_row(op, row);
    for (int64_t col = counts ? op.classes : 0; op.scale && col < op.logits.cols; ++col) {
      at(op.logits, row, col) = 0;
    }
  }
}

/// From the rows as they are stored.
void add_bias_gradient(const Tensor& d_x, const Tensor& d_bias) {
  for (int64_t col = 0; col < d_bias.cols; ++col)
    at(d_bias, col) += sum(d_x.rows, [&](int64_t row) { return held_as(d_x.dtype, at(d_x, row, col)); });
}

}  // namespace

void run(const op::Fill& op) {
  std::fill_n(op.out.as<Real>(), op.out.size(), op.value);
}

void run(const op::Copy& op) {
  std::copy_n(op.x.as<Real>(), op.x.size(), op.out.as<Real>());
}

void run(const op::Axpby& op) {
  for (int64_t i = 0; i < op.x.size(); ++i) at(op.out, i) = op.alpha * at(op.x, i) + op.beta * at(op.y, i);
}

void run(const op::Reduce& op) {
  at(op.total, 0) +=
      sum(op.x.size(), [&](int64_t i) { return at(op.x, i) * (op.squares ? at(op.x, i) : 1); });
}

void run(const op::Matmul& op) {
  for (int64_t row = 0; row < op.out.rows; ++row) {
    const int64_t matrix = row / op.m();
    const std::vector<Real> left = left_row(op, matrix, row % op.m());
    for (int64_t col = 0; col < op.out.cols; ++col) {
      const Real product =
          sum(op.k(), [&](int64_t p) { return left[p] * right_element(op, matrix, p, col); });
      const int64_t index = row * op.out.cols + col;
      Real linear = op.alpha * product + op.beta * zero_or_at(op.addend, index) + zero_or_at(op.bias, col);
      if (op.pre_activation) at(op.pre_activation, index) = linear;
      if (op.activation != Activation::none) linear = held_as(op.out.dtype, linear);
      at(op.out, index) = activate(op.activation, linear);
      if (op.activation == Activation::gelu && op.out.dtype == DType::bf16) {
        at(op.out, index).error += kFastTanhError * std::abs(linear.value) / 2;
      }
    }
  }
}

void run(const op::SumRows& op) {
  for (int64_t col = 0; col < op.x.cols; ++col) {
    at(op.total, col) += sum(op.x.rows, [&](int64_t row) { return at(op.x, row, col); });
  }
}

void run(const op::Gather& op) {
  for (int64_t row = 0; row < op.out.rows; ++row) {
    for (int64_t col = 0; col < op.out.cols; ++col) {
      const int64_t id = integer_at(op.ids, row);
      const Real entry = op.packed ? unpacked(op.packed, id, col) : at(op.table, id, col);
      at(op.out, row, col) = op.addend ? entry + at(op.addend, row, col) : entry;
    }
  }
}

void run(const op::ScatterAdd& op) {
  for (int64_t row = 0; row < op.x.rows; ++row) {
    for (int64_t col = 0; col < op.x.cols; ++col) {
      at(op.table, integer_at(op.ids, row), col) += at(op.x, row, col);
    }
  }
}

void run(const op::Norm& op) {
  const int64_t width = op.x.cols;
  for (int64_t row = 0; row < op.x.rows; ++row) {
    std::vector<Real> x(&at(op.x, row, 0), &at(op.x, row, 0) + width);
    for (int64_t col = 0; op.residual && col < width; ++col) {
      at(op.sum, row, col) = x[col] + at(op.residual, row, col);
      x[col] = held_as(op.sum.dtype, at(op.sum, row, col));
    }
    const Real centre = op.kind == op::NormKind::layer ? mean(width, [&](int64_t col) { return x[col]; }) : 0;
    const Real variance = mean(width, [&](int64_t col) { return (x[col] - centre) * (x[col] - centre); });
    const Real inverse = op.kind == op::NormKind::none ? 1 : 1 / sqrt(variance + op.epsilon);
    at(op.stats, row, 0) = centre;
    at(op.stats, row, 1) = inverse;
    for (int64_t col = 0; col < width; ++col) {
      at(op.out, row, col) = (x[col] - centre) * inverse * at(op.gain, col) + zero_or_at(op.shift, col);
    }
  }
}

void run(const op::NormBackward& op) {
  const int64_t width = op.x.cols;
  const auto normed = [&](int64_t row, int64_t col) {
    return (at(op.x, row, col) - at(op.stats, row, 0)) * at(op.stats, row, 1);
  };
  for (int64_t row = 0; row < op.x.rows; ++row) {
    const auto d_normed = [&](int64_t col) { return at(op.d_out, row, col) * at(op.gain, col); };
    const Real through_mean = op.kind == op::NormKind::layer ? mean(width, d_normed) : 0;
    const Real through_variance = op.kind == op::NormKind::none ? 0 : mean(width, [&](int64_t col) {
      return d_normed(col) * normed(row, col);
    });
    for (int64_t col = 0; col < width; ++col) {
      const Real d_centred = d_normed(col) - through_mean - normed(row, col) * through_variance;
      at(op.d_x, row, col) = d_centred * at(op.stats, row, 1) + zero_or_at(op.d_sum, row * width + col);
    }
  }
  for (int64_t col = 0; op.d_gain && col < width; ++col) {
    at(op.d_gain, col) +=
        sum(op.x.rows, [&](int64_t row) { return at(op.d_out, row, col) * normed(row, col); });
  }
  if (op.d_shift) run(op::SumRows{.x = op.d_out, .total = op.d_shift});
  add_bias_gradient(op.d_x, op.d_bias);
}

void run(const op::Activate& op) {
  const int64_t width = op.out.cols;
  for (int64_t row = 0; row < op.out.rows; ++row) {
    for (int64_t col = 0; col < width; ++col) {
      const Real up = op.gated ? at(op.x, row, width + col) : 1;
      at(op.out, row, col) = activate(op.activation, at(op.x, row, col)) * up;
    }
  }
}

void run(const op::ActivateBackward& op) {
  const int64_t width = op.d_out.cols;
  for (int64_t row = 0; row < op.x.rows; ++row) {
    for (int64_t col = 0; col < width; ++col) {
      const Real gate = at(op.x, row, col);
      const Real up = op.gated ? at(op.x, row, width + col) : 1;
      at(op.d_x, row, col) = at(op.d_out, row, col) * up * derivative(op.activation, gate);
      if (op.gated) at(op.d_x, row, width + col) = at(op.d_out, row, col) * activate(op.activation, gate);
    }
  }
  add_bias_gradient(op.d_x, op.d_bias);
}

void run(const op::Dropout& op) {
  for (int64_t row = 0; row < op.x.rows; ++row) {
    const Random stream = op.row_stream(integer_at(op.noise, 0), integer_at(op.noise, 1),
                                        op.places ? integer_at(op.places, row) : row);
    for (int64_t col = 0; col < op.x.cols; ++col) {
      const uint64_t field = (stream.bits(col / 4) >> (16 * (col % 4))) & 0xffffU;
      at(op.out, row, col) = field >= op.threshold() ? at(op.x, row, col) / (1 - Real(op.rate)) : 0;
    }
  }
}

void run(const op::Regression& op) {
  const int64_t outputs = op.targets.cols;
  for (int64_t row = 0; row < op.estimates.rows; ++row) {
    const Real share = at(op.weights, row) / static_cast<double>(outputs);
    std::vector<Real> errors(outputs);
    for (int64_t col = 0; share.value != 0 && col < outputs; ++col)
      errors[col] = at(op.estimates, row, col) - at(op.targets, row, col);
    const Real distance =
        sum(outputs, [&](int64_t col) { return errors[col].value < 0 ? -errors[col] : errors[col]; });
    const Real squares = sum(outputs, [&](int64_t col) { return errors[col] * errors[col]; });
    at(op.losses, row) = share * (op.absolute ? distance : squares);
    if (op.distances) at(op.distances, row) = share * distance;
    for (int64_t col = 0; op.scale && col < op.estimates.cols; ++col) {
      const Real error = col < outputs ? errors[col] : 0;
      const Real sign = error.value == 0 ? 0 : std::copysign(1, error.value);
      at(op.estimates, row, col) = at(op.scale, 0) * share * (op.absolute ? sign : 2 * error);
    }
  }
}

void run(const op::CrossEntropy& op) {
  if (op.hits) run(op::Fill{.out = op.hits});
  score_rows(op);
}

void run(const op::KlDivergence& op) {
  score_rows(op);
}

}  // namespace dew::test::reference
