#include <algorithm>
#include <iterator>

#include "backend/reference/reference.h"

namespace dew::test::reference {
namespace {

using Head = std::vector<Real>;

/// What one norm or rotation covers: a head, or all the query or key heads of a row.
struct Columns {
  int64_t first = 0;
  int64_t count = 0;
  bool are_keys = false;
};

template <class RopeOp>
std::vector<Columns> queries_and_keys(const RopeOp& op) {
  const auto [query, kv, dim] = op.heads;
  if (op.norms_projection) return {{0, query * dim, false}, {query * dim, kv * dim, true}};
  std::vector<Columns> heads(query + kv);
  for (int64_t head = 0; head < query + kv; ++head) heads[head] = {head * dim, dim, head >= query};
  return heads;
}

Head head_at(const Tensor& rows, int64_t row, const Columns& head) {
  const Real* first = &at(rows, row, head.first);
  return {first, first + head.count};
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
  const int64_t half = op.angles.cols / 2;
  const bool is_long =
      op.bounds && integer_at(op.bounds, 2 * row + 1) - integer_at(op.bounds, 2 * row) > op.short_length;
  const int64_t place = integer_at(op.positions, row) + (is_long ? op.short_length : 0);
  for (int64_t i = 0; i < half; ++i) {
    const Real cosine = at(op.angles, place, i);
    const Real sine = direction * at(op.angles, place, half + i);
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
void normalise_backward(const op::RopeBackward& op, int64_t row, const Columns& head, Head& gradient) {
  const int64_t dim = head.count;
  const Tensor& gain = head.are_keys ? op.k_gain : op.q_gain;
  const Tensor& d_gain = head.are_keys ? op.d_k_gain : op.d_q_gain;
  const Head x = head_at(op.qkv, row, head);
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
  op::Scoring scoring;

  Real scale() const { return scoring.scale > 0 ? scoring.scale : 1 / sqrt(static_cast<double>(dim)); }
  Real score(int64_t key) const {
    const Real plain = dot(vector, keys + key * stride, dim) * scale();
    return scoring.cap > 0 ? scoring.cap * tanh(plain / scoring.cap) : plain;
  }
  /// Of a score, against the product of its query and key.
  Real slope(int64_t key) const {
    if (scoring.cap == 0) return scale();
    const Real tangent = score(key) / scoring.cap;
    return scale() * (1 - tangent * tangent);
  }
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
          .dim = op.heads.dim,
          .scoring = op.scoring};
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
    const Real d_score =
        held_as(dtype, weight * (dot(d_out, value, query.dim) - d_mean) * query.slope(index));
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
    for (const Columns& head : queries_and_keys(op)) {
      Head x = head_at(op.qkv, row, head);
      if (op.q_gain) normalise(head.are_keys ? op.k_gain : op.q_gain, op.epsilon, x);
      if (op.angles) rotate(op, row, 1, x);
      std::copy(x.begin(), x.end(), &at(op.out, row, head.first));
    }
  }
}

void run(const op::RopeBackward& op) {
  run(op::Copy{.x = op.d_out, .out = op.d_qkv});
  for (int64_t row = 0; row < op.d_out.rows; ++row) {
    for (const Columns& head : queries_and_keys(op)) {
      Head gradient = head_at(op.d_out, row, head);
      if (op.angles) rotate(op, row, -1, gradient);
      if (op.q_gain) normalise_backward(op, row, head, gradient);
      std::copy(gradient.begin(), gradient.end(), &at(op.d_qkv, row, head.first));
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
  const auto slot_at = [&](int64_t row, int64_t kv_head, int64_t position) {
    return kv_head * op.slots() + integer_at(op.starts, row) + (op.ring > 0 ? position % op.ring : position);
  };
  for (int64_t row = 0; row < op.qkv.rows; ++row) {
    for (int64_t head = 0; head < op.heads.kv; ++head) {
      const int64_t slot = slot_at(row, head, integer_at(op.positions, row));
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
      Head keys;
      Head values;
      for (int64_t position = end - count; position < end; ++position) {
        const int64_t slot = slot_at(row, head / op.heads.group(), position);
        std::copy_n(&at(op.keys, slot, 0), dim, std::back_inserter(keys));
        std::copy_n(&at(op.values, slot, 0), dim, std::back_inserter(values));
      }
      const Query query{.vector = &at(op.qkv, row, head * dim),
                        .keys = keys.data(),
                        .values = values.data(),
                        .stride = dim,
                        .count = count,
                        .dim = dim,
                        .scoring = op.scoring};
      attend(query, op.qkv.dtype, &at(op.out, row, head * dim));
    }
  }
}

}  // namespace dew::test::reference
