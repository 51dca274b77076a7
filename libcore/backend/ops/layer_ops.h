#pragma once

#include <cmath>
#include <cstdint>

#include "backend/ops/operands.h"
#include "backend/ops/panels.h"
#include "base/random.h"

// The ops that models and losses are made of, with their backward ops. `d_x` is the gradient of `x`.
// Gradients of parameters are f32 and accumulate, which covers micro-batches and tied weights.
namespace dew::op {

struct Fill {
  static constexpr auto kName = "fill";
  Tensor out;  // f32 or bf16
  float value = 0;
  void operands(const Operands& op) { op.writes(out); }
};

/// Casts where one side is f32 and the other bf16.
struct Copy {
  static constexpr auto kName = "copy";
  Tensor x, out;
  void operands(const Operands& op) { op.reads(x).writes(out); }
};

/// out = alpha x + beta y. `out` may be `x` or `y`.
struct Axpby {
  static constexpr auto kName = "axpby";
  Tensor x, y, out;
  float alpha = 1;
  float beta = 1;
  void operands(const Operands& op) { op.reads(x, y).writes(out); }
};

/// Adds the sum of x's elements, or of their squares, to `total`.
struct Reduce {
  static constexpr auto kName = "reduce";
  Tensor x;      // f32
  Tensor total;  // f32 [1, 1]
  bool squares = false;
  void operands(const Operands& op) { op.reads(x).updates(total); }
};

/// `gelu` is the tanh form.
enum class Activation : uint8_t { none, gelu, relu, silu, tanh, sigmoid, gelu_erf };

/// out = activation(alpha A B + beta addend + bias), where A is [m, k] and B is [k, n] once transposed as
/// asked. With `batch` > 1, every operand is that many matrices stacked along its rows.
struct Matmul {
  static constexpr auto kName = "matmul";
  /// Against i8 weights, a back end may round each row of A to multiples of its largest magnitude / kLevels.
  static constexpr float kLevels = 32767;
  Tensor a, b;
  Panels packed;  // in place of `b`, and rounded to A's type; takes no batch, transpose_a, alpha or beta
  Tensor bias;    // optional [1, n], of out's type; not with a batch
  Tensor addend;  // optional [m, n], of out's type; may be `out`, `a` or `b`
  Tensor out;     // [m, n], of the compute type or f32
  Tensor pre_activation;  // optional [m, n]: what the activation was applied to
  bool transpose_a = false;
  bool transpose_b = false;
  int64_t batch = 1;
  float alpha = 1;
  float beta = 1;
  Activation activation = Activation::none;
  /// Promises that A B is symmetric but for rounding, so a back end may mirror its lower half.
  bool symmetric = false;
  /// Lets a back end round an f32 A as its packed weights are: to bf16, or to 8 bits in groups.
  bool rounds_a = false;

  int64_t m() const { return transpose_a ? a.cols : a.rows / batch; }
  int64_t k() const { return transpose_a ? a.rows / batch : a.cols; }
  int64_t n() const { return packed ? out.cols : transpose_b ? b.rows / batch : b.cols; }
  /// Of one matrix, as it is stored.
  Shape b_shape() const { return transpose_b ? Shape{n(), k()} : Shape{k(), n()}; }
  void operands(const Operands& op) {
    op.reads(a, b, packed.values, packed.scales, bias, addend).writes(out, pre_activation);
  }
};

/// Adds every row of x to `total`: the gradient of a bias.
struct SumRows {
  static constexpr auto kName = "sum_rows";
  Tensor x;      // [rows, width]
  Tensor total;  // f32 [1, width]
  void operands(const Operands& op) { op.reads(x).updates(total); }
};

/// out[r] = table[ids[r]] + addend[r]
struct Gather {
  static constexpr auto kName = "gather";
  Tensor table;   // [entries, width], of the compute type or f32
  Panels packed;  // in place of `table`, so that tied embeddings can use the head's weights
  Tensor ids;     // i32 [rows, 1]
  Tensor addend;  // optional [rows, width]
  Tensor out;     // [rows, width]
  void operands(const Operands& op) {
    op.reads(table, packed.values, packed.scales, ids, addend).writes(out);
  }
};

/// table[ids[r]] += x[r], in an order that only the ids decide.
struct ScatterAdd {
  static constexpr auto kName = "scatter_add";
  Tensor x;      // [rows, width]
  Tensor ids;    // i32 [rows, 1]
  Tensor table;  // f32 [entries, width]
  void operands(const Operands& op) { op.reads(x, ids).updates(table); }
};

enum class NormKind : uint8_t { layer, rms, none };

/// sum = x + residual; out = (sum - mean) / sqrt(variance + epsilon) * gain + shift, row by row.
/// An RMS norm takes the mean as 0. `none` only applies the gain and the shift, as layer scale does.
struct Norm {
  static constexpr auto kName = "norm";
  Tensor x;         // [rows, width]
  Tensor residual;  // optional [rows, width]
  Tensor gain;      // f32 [1, width]
  Tensor shift;     // optional f32 [1, width]
  Tensor sum;       // [rows, width], present with `residual`
  Tensor out;       // [rows, width]
  Tensor stats;     // f32 [rows, 2]: the mean and 1 / sqrt(variance + epsilon)
  NormKind kind = NormKind::rms;
  float epsilon = 1e-5F;
  void operands(const Operands& op) { op.reads(x, residual, gain, shift).writes(sum, out, stats); }
};

struct NormBackward {
  static constexpr auto kName = "norm_backward";
  Tensor x;  // what was normalised: the forward op's `sum`, else its `x`
  Tensor gain, stats, d_out;
  Tensor d_sum;            // optional: the gradient that reached `x` by other paths, added to d_x
  Tensor d_x;              // the gradient of the residual too
  Tensor d_gain, d_shift;  // each optional
  Tensor d_bias;           // optional: the total of a SumRows of d_x, fused
  NormKind kind = NormKind::rms;
  void operands(const Operands& op) {
    op.reads(x, gain, stats, d_out, d_sum).writes(d_x).updates(d_gain, d_shift, d_bias);
  }
};

/// out = activation(x). Gated, each row of x is [gate, up] and out = activation(gate) * up.
struct Activate {
  static constexpr auto kName = "activate";
  Tensor x;    // [rows, width], or [rows, 2 width] if gated
  Tensor out;  // [rows, width]
  Activation activation = Activation::silu;
  bool gated = false;
  void operands(const Operands& op) { op.reads(x).writes(out); }
};

struct ActivateBackward {
  static constexpr auto kName = "activate_backward";
  Tensor x, d_out, d_x;
  Tensor d_bias;  // optional, unless gated: the total of a SumRows of d_x, fused
  Activation activation = Activation::silu;
  bool gated = false;
  void operands(const Operands& op) { op.reads(x, d_out).writes(d_x).updates(d_bias); }
};

/// Zeroes elements at random and divides the others by 1 - rate. It is its own backward op.
struct Dropout {
  static constexpr auto kName = "dropout";
  Tensor x;      // [rows, width]
  Tensor noise;  // u64 [1, 2]: this step's random key, and the micro-batch's first example in the whole batch
  Tensor places;  // optional i32 [rows, 1]: where each row would be if the examples were not packed
  Tensor out;
  float rate = 0;
  uint64_t site = 0;  // tells the dropout layers of a model apart
  int64_t example_rows = 1;

  /// The stream of the row at a place. Column c is kept where 16-bit field c % 4 (lowest first) of its draw c
  /// / 4 is at least threshold().
  constexpr Random row_stream(uint64_t key, uint64_t first_example, int64_t place) const {
    return Random(key).fork(site).fork(first_example * example_rows + place);
  }
  constexpr uint32_t threshold() const { return static_cast<uint32_t>(rate * 65536); }
  void operands(const Operands& op) { op.reads(x, noise, places).writes(out); }
};

/// The layout of a packed row: all query heads, then all key heads, then all value heads.
/// Query head h uses key and value head h / group().
struct Heads {
  int64_t query = 1;
  int64_t kv = 1;
  int64_t dim = 0;

  constexpr int64_t group() const { return query / kv; }
  constexpr int64_t query_width() const { return query * dim; }
  constexpr int64_t packed_width() const { return (query + 2 * kv) * dim; }
  constexpr int64_t key_offset(int64_t kv_head) const { return (query + kv_head) * dim; }
  constexpr int64_t value_offset(int64_t kv_head) const { return (query + kv + kv_head) * dim; }
};

/// Gives the queries and keys an RMS norm (QK-norm), then rotates the first r = angles.cols elements of each
/// of their heads, element i with element i + r / 2: (x, y) becomes (x cos - y sin, y cos + x sin). The rest
/// is copied. The norm and the rotation are each optional; one op has both only if each covers exactly a
/// head.
struct Rope {
  static constexpr auto kName = "rope";
  Tensor qkv;             // [rows, packed_width]
  Tensor positions;       // i32 [rows, 1], present with `angles`
  Tensor angles;          // optional f32 [positions, r]: r / 2 cosines, then r / 2 sines
  Tensor bounds;          // i32 [rows, 2], present with `short_length`: each row's sequence is [first, end)
  Tensor q_gain, k_gain;  // optional f32 [1, what a norm covers], both or neither
  Tensor out;
  Heads heads;
  float epsilon = 1e-5F;
  bool norms_projection = false;  // one norm covers all of a row's query heads, and one its key heads
  /// If not 0, a longer sequence takes its angles from this row of the table on (LongRoPE).
  int64_t short_length = 0;
  void operands(const Operands& op) { op.reads(qkv, positions, angles, bounds, q_gain, k_gain).writes(out); }
};

struct RopeBackward {
  static constexpr auto kName = "rope_backward";
  Tensor qkv;  // present with the gains
  Tensor positions, angles, bounds, q_gain, k_gain, d_out, d_qkv;
  Tensor d_q_gain, d_k_gain;  // optional, both or neither
  Heads heads;
  float epsilon = 1e-5F;
  bool norms_projection = false;
  int64_t short_length = 0;
  void operands(const Operands& op) {
    op.reads(qkv, positions, angles, bounds, q_gain, k_gain, d_out).writes(d_qkv).updates(d_q_gain, d_k_gain);
  }
};

/// The row of the table of angles that rotates `row`, for a kernel.
template <class RopeOp>
constexpr int64_t angle_row(const RopeOp& op, int64_t row) {
  const int64_t position = op.positions.template as<int32_t>()[row];
  if (op.short_length == 0) return position;
  const int32_t* bounds = op.bounds.template as<int32_t>() + 2 * row;
  return bounds[1] - bounds[0] > op.short_length ? op.short_length + position : position;
}

/// How the product of a query and a key becomes a score: s = scale q.k, and then cap tanh(s / cap).
struct Scoring {
  float scale = 0;  // 0 for 1 / sqrt(dim)
  float cap = 0;    // 0 for none

  float scale_for(const Heads& heads) const {
    return scale > 0 ? scale : 1 / std::sqrt(static_cast<float>(heads.dim));
  }
};

/// The first key that the query at `position` sees through a sliding window. A window of 0 has no limit.
constexpr int64_t window_first(int64_t position, int64_t window) {
  return window > 0 && position >= window ? position - window + 1 : 0;
}

/// One past the last such key of a sequence of `length`, where there is no causal mask.
constexpr int64_t window_end(int64_t position, int64_t window, int64_t length) {
  return window > 0 && window < length - position ? position + window : length;
}

/// softmax(the scores of Q K^T) V within each sequence of `length` rows. A query that sees no key gives
/// zeros, and a log_sum of 0.
struct Attention {
  static constexpr auto kName = "attention";
  Tensor qkv;      // [sequences * length, packed_width]
  Tensor bounds;   // optional i32 [rows, 2]: a query sees only the keys in [first, end) of its sequence
  Tensor out;      // [rows, query_width]
  Tensor log_sum;  // f32 [rows, query heads]: the log-sum-exp of the scores
  Heads heads;
  int64_t length = 0;
  bool causal = true;
  int64_t window = 0;  // a query sees only the keys that are fewer than this many rows away; 0 for no limit
  Scoring scoring;
  void operands(const Operands& op) { op.reads(qkv, bounds).writes(out, log_sum); }
};

struct AttentionBackward {
  static constexpr auto kName = "attention_backward";
  Tensor qkv, bounds, out, log_sum, d_out, d_qkv;
  Heads heads;
  int64_t length = 0;
  bool causal = true;
  int64_t window = 0;
  Scoring scoring;
  void operands(const Operands& op) { op.reads(qkv, bounds, out, log_sum, d_out).writes(d_qkv); }
};

/// Stores every row's key and value in cache slot start + slot_of(position); then each row attends to the
/// slots of the positions up to its own. Rows may be any mix of prefill chunks and decoded tokens.
struct DecodeAttention {
  static constexpr auto kName = "decode_attention";
  static constexpr int64_t kRingMultiple = 64;
  Tensor qkv;                // [rows, packed_width]
  Tensor starts, positions;  // i32 [rows, 1]
  Tensor keys, values;       // [kv heads * slots, dim], of the compute type or bf16
  Tensor out;                // [rows, query_width]
  Heads heads;
  int64_t window = 0;  // a row sees only this many slots, ending with its own; 0 for no limit
  /// If not 0, a sequence reuses this many slots in a circle, which must hold the windows of all its rows.
  int64_t ring = 0;
  Scoring scoring;

  constexpr int64_t slot_of(int64_t position) const { return ring > 0 ? position % ring : position; }
  constexpr int64_t slots() const { return keys.rows / heads.kv; }
  void operands(const Operands& op) { op.reads(qkv, starts, positions).updates(keys, values).writes(out); }
};

/// Scores the first `classes` columns of each row against its target. A row of weight 0 gives zeros,
/// whatever it holds. With `scale`, the logits are replaced by the gradient of scale * sum(losses), which
/// is 0 in the columns past `classes`.
struct CrossEntropy {
  static constexpr auto kName = "cross_entropy";
  Tensor logits;   // [rows, at least classes]
  Tensor targets;  // i32 [rows, 1]
  Tensor weights;  // f32 [rows, 1]
  Tensor scale;    // optional f32 [1, 1]
  Tensor losses;   // f32 [rows, 1]: weight * -log p(target)
  Tensor hits;     // optional f32 [rows, 1]: 1 where the weight is not 0 and the first largest logit is the
                   // target's
  int64_t classes = 0;
  void operands(const Operands& op) {
    op.reads(targets, weights, scale).updates(logits).writes(losses, hits);
  }
};

/// KL(p || q) over the first `classes` columns of each row, where p = softmax(teacher / temperature) and
/// q = softmax(logits / temperature). A row of weight 0 gives zeros, whatever it holds. With `scale`, the
/// logits are replaced by the gradient of scale * sum(losses), which is 0 in the columns past `classes`.
struct KlDivergence {
  static constexpr auto kName = "kl_divergence";
  Tensor logits;   // [rows, at least classes]
  Tensor teacher;  // [rows, at least classes], of the logits' type
  Tensor weights;  // f32 [rows, 1]
  Tensor scale;    // optional f32 [1, 1]
  Tensor losses;   // f32 [rows, 1]: weight * the divergence
  int64_t classes = 0;
  float temperature = 1;
  void operands(const Operands& op) { op.reads(teacher, weights, scale).updates(logits).writes(losses); }
};

/// Scores the first targets.cols columns of each row by their mean squared or absolute error. A row of weight
/// 0 gives zeros, whatever it holds. With `scale`, the estimates are replaced by the gradient of
/// scale * sum(losses), which is 0 in the other columns.
struct Regression {
  static constexpr auto kName = "regression";
  Tensor estimates;  // [rows, at least targets.cols]
  Tensor targets;    // f32 [rows, outputs]
  Tensor weights;    // f32 [rows, 1]
  Tensor scale;      // optional f32 [1, 1]
  Tensor losses;     // f32 [rows, 1]: weight * the mean error
  Tensor distances;  // optional f32 [rows, 1]: weight * the mean absolute error
  bool absolute = false;
  void operands(const Operands& op) {
    op.reads(targets, weights, scale).updates(estimates).writes(losses, distances);
  }
};

}  // namespace dew::op
