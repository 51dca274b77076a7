#include <algorithm>

#include "backend/reference/reference.h"

namespace dew::test::reference {
namespace {

using Head = std::vector<Real>;

Head head_at(const Tensor& rows, int64_t row, int64_t head, int64_t dim) {
  const Real* first = &at(rows, row, head * dim);
  return {first, first + dim};
}

Real dot(const Real* x, const Real* y, int64_t dim) {
  return sum(dim, [&](int64_t i) { return x[i] * y[i]; });
}

Real inverse_rms(const Head& x, float epsilon) {
  return 1 / sqrt(mean(std::ssize(x), [&](int64_t i) { return x[i] * x[i]; }) + epsilon);
}

/// A `direction` of -1 rotates back.
template <class RopeOp>
void rotate(const RopeOp& op, int64_t row, double direction, Head& x) {
  const int64_t half = op.heads.dim / 2;
  for (int64_t i = 0; i < half; ++i) {
    const Real cosine = at(op.angles, integer_at(op.positions, row), i);
    const Real sine = direction * at(op.angles, integer_at(op.positions, row), half + i);
    const Real first = x[i];
    x[i] = first * cosine - x[half + i] * sine;
    x[half + i] = x[half + i] * cosine + first * sine;
  }
}

void normalise(const Tensor& gain, float epsilon, Head& x) {
  const Real inverse = inverse_rms(x, epsilon);
  for (int64_t i = 0; i < gain.cols; ++i) x[i] = x[i] * inverse * at(gain, i);
}

/// Turns the gradient of a normalised head into that of the head.
void normalise_backward(const op::RopeBackward& op, int64_t row, int64_t head, Head& gradient) {
  const int64_t dim = op.heads.dim;
  const Tensor& gain = head < op.heads.query ? op.q_gain : op.k_gain;
  const Tensor& d_gain = head < op.heads.query ? op.d_q_gain : op.d_k_gain;
  const Head x = head_at(op.qkv, row, head, dim);
  const Real inverse = inverse_rms(x, op.epsilon);
  const Real through_rms = mean(dim, [&](int64_t i) { return gradient[i] * at(gain, i) * x[i] * inverse; });
  for (int64_t i = 0; i < dim; ++i) {
    if (d_gain) at(d_gain, i) += gradient[i] * x[i] * inverse;
    gradient[i] = (gradient[i] * at(gain, i) - x[i] * inverse * through_rms) * inverse;
  }
}

/// One head of one row, and the keys and values that it sees.
struct Query {
  const Real* vector = nullptr;
  const Real* keys = nullptr;
  const Real* values = nullptr;
  int64_t stride = 0;  // from one key or value to the next
  int64_t count = 0;
  int64_t dim = 0;

  Real scale() const { return 1 / sqrt(static_cast<double>(dim)); }
  Real score(int64_t key) const { return dot(vector, keys + key * stride, dim) * scale(); }
};

template <class AttentionOp>
Query query_of(const AttentionOp& op, int64_t row, int64_t head) {
  const int64_t position = row % op.length;
  int64_t first = op.bounds ? integer_at(op.bounds, 2 * row) : 0;
  int64_t end = op.bounds ? integer_at(op.bounds, 2 * row + 1) : op.length;
  if (op.causal) end = std::min(end, position + 1);
  if (op.window > 0) {
    first = std::max(first, position - op.window + 1);
    end = std::min(end, position + op.window);
  }
  if (first >= end) return {};
  const int64_t first_row = row - position + first;
  return {.vector = &at(op.qkv, row, head * op.heads.dim),
          .keys = &at(op.qkv, first_row, op.heads.key_offset(head / op.heads.group())),
          .values = &at(op.qkv, first_row, op.heads.value_offset(head / op.heads.group())),
          .stride = op.qkv.cols,
          .count = end - first,
          .dim = op.heads.dim};
}

/// Returns the log_sum. The probabilities may pass through `dtype` on their way into a matrix product.
Real attend(const Query& query, DType dtype, Real* out) {
  std::vector<Real> weights(query.count);
  for (int64_t key = 0; key < query.count; ++key) weights[key] = query.score(key);
  const Real log_sum = log_sum_exp(weights);
  for (Real& weight : weights) weight = held_as(dtype, exp(weight - log_sum));
  for (int64_t i = 0; i < query.dim; ++i) {
    out[i] =
        sum(query.count, [&](int64_t key) { return weights[key] * query.values[key * query.stride + i]; });
  }
  return log_sum;
}

void attend_backward(const op::AttentionBackward& op, int64_t row, int64_t head) {
  const Query query = query_of(op, row, head);
  const DType dtype = op.qkv.dtype;
  const auto gradient_of = [&](const Real* element) -> Real& {
    return at(op.d_qkv, element - op.qkv.as<Real>());
  };
  const Real* d_out = &at(op.d_out, row, head * query.dim);
  const Real* out = &at(op.out, row, head * query.dim);
  // A kernel may use the forward op's rounded results, or recompute them.
  const Real log_sum = held_as(DType::f32, at(op.log_sum, row, head));
  const Real d_mean = sum(query.dim, [&](int64_t i) { return d_out[i] * held_as(dtype, out[i]); });
  for (int64_t index = 0; index < query.count; ++index) {
    const Real* key = query.keys + index * query.stride;
    const Real* value = query.values + index * query.stride;
    const Real weight = held_as(dtype, exp(query.score(index) - log_sum));
    const Real d_score = held_as(dtype, weight * (dot(d_out, value, query.dim) - d_mean) * query.scale());
    for (int64_t i = 0; i < query.dim; ++i) {
      gradient_of(query.vector + i) += d_score * key[i];
      gradient_of(key + i) += d_score * query.vector[i];
      gradient_of(value + i) += weight * d_out[i];
    }
  }
}

}  // namespace

void run(const op::Rope& op) {
  run(op::Copy{.x = op.qkv, .out = op.out});
  for (int64_t row = 0; row < op.qkv.rows; ++row) {
    for (int64_t head = 0; head < op.heads.query + op.heads.kv; ++head) {
      Head x = head_at(op.qkv, row, head, op.heads.dim);
      if (op.q_gain) normalise(head < op.heads.query ? op.q_gain : op.k_gain, op.epsilon, x);
      if (op.angles) rotate(op, row, 1, x);
      std::copy(x.begin(), x.end(), &at(op.out, row, head * op.heads.dim));
    }
  }
}

void run(const op::RopeBackward& op) {
  run(op::Copy{.x = op.d_out, .out = op.d_qkv});
  for (int64_t row = 0; row < op.d_out.rows; ++row) {
    for (int64_t head = 0; head < op.heads.query + op.heads.kv; ++head) {
      Head gradient = head_at(op.d_out, row, head, op.heads.dim);
      if (op.angles) rotate(op, row, -1, gradient);
      if (op.q_gain) normalise_backward(op, row, head, gradient);
      std::copy(gradient.begin(), gradient.end(), &at(op.d_qkv, row, head * op.heads.dim));
    }
  }
}

void run(const op::Attention& op) {
  run(op::Fill{.out = op.out});
  for (int64_t row = 0; row < op.qkv.rows; ++row) {
    for (int64_t head = 0; head < op.heads.query; ++head) {
      const Query query = query_of(op, row, head);
      Real* out = &at(op.out, row, head * op.heads.dim);
      at(op.log_sum, row, head) = query.count == 0 ? 0 : attend(query, op.qkv.dtype, out);
    }
  }
}

void run(const op::AttentionBackward& op) {
  run(op::Fill{.out = op.d_qkv});
  for (int64_t row = 0; row < op.qkv.rows; ++row) {
    for (int64_t head = 0; head < op.heads.query; ++head) attend_backward(op, row, head);
  }
}

void run(const op::DecodeAttention& op) {
  const int64_t dim = op.heads.dim;
  for (int64_t row = 0; row < op.qkv.rows; ++row) {
    for (int64_t head = 0; head < op.heads.kv; ++head) {
      const int64_t slot = head * op.slots() + integer_at(op.starts, row) + integer_at(op.positions, row);
      for (int64_t i = 0; i < dim; ++i) {
        at(op.keys, slot, i) =
            nearest_in(op.keys.dtype, at(op.qkv, row, op.heads.key_offset(head) + i).value);
        at(op.values, slot, i) =
            nearest_in(op.keys.dtype, at(op.qkv, row, op.heads.value_offset(head) + i).value);
      }
    }
  }
  for (int64_t row = 0; row < op.qkv.rows; ++row) {
    for (int64_t head = 0; head < op.heads.query; ++head) {
      const int64_t end = integer_at(op.positions, row) + 1;
      const int64_t count = op.window > 0 ? std::min(op.window, end) : end;
      const int64_t first = head / op.heads.group() * op.slots() + integer_at(op.starts, row) + end - count;
      const Query query{.vector = &at(op.qkv, row, head * dim),
                        .keys = &at(op.keys, first, 0),
                        .values = &at(op.values, first, 0),
                        .stride = dim,
                        .count = count,
                        .dim = dim};
      attend(query, op.qkv.dtype, &at(op.out, row, head * dim));
    }
  }
}

}  // namespace dew::test::reference
