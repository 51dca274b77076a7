#include "backend/cuda/attention/general_attention.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "backend/cuda/attention/attention_pieces.h"
#include "backend/cuda/kernels.h"
#include "base/arithmetic.h"

namespace dew::cuda {
namespace general {
namespace {

/// Enough queries for efficient products, and few enough that a causal piece skips most masked keys.
constexpr int64_t kMaxPositions = 256;
/// A batch is a dimension of a grid in some of the library's kernels.
constexpr int64_t kMaxUnits = 65535;
/// Rows of scores start at multiples of 16 bytes, as the fastest products need.
constexpr int64_t kKeyMultiple = 8;

/// A stack of matrices in the workspace, one for each unit of a piece.
struct Area {
  DType dtype = DType::f32;
  Shape most;
  int64_t offset = 0;

  int64_t unit_bytes() const { return most.size() * size_of(dtype); }
};

/// The size of a piece, and where its matrices are.
struct Layout {
  int64_t all_units = 0;
  int64_t units = 0;
  int64_t positions = 0;
  int64_t bytes = 0;
  Area queries, keys, values, scores, weights;
  Area result;                                        // out, or the queries' gradient
  Area d_out, d_weights, d_scores, d_keys, d_values;  // empty in a forward op

  template <class AttentionOp>
  Layout(const AttentionOp& op, int64_t budget) : all_units(op.qkv.rows / op.length * op.heads.kv) {
    constexpr bool kBackward = std::is_same_v<AttentionOp, op::AttentionBackward>;
    const DType compute = op.qkv.dtype;
    const int64_t padded_keys = round_up(op.length, kKeyMultiple);
    const int64_t score_bytes = (kBackward ? 2 : 1) * (size_of(DType::f32) + size_of(compute));
    positions = std::clamp<int64_t>(budget / (op.heads.group() * padded_keys * score_bytes), 1,
                                    std::min(op.length, kMaxPositions));

    const int64_t rows = positions * op.heads.group();
    queries = {compute, {rows, op.heads.dim}};
    keys = values = {compute, {op.length, op.heads.dim}};
    scores = {DType::f32, {rows, padded_keys}};
    weights = {compute, scores.most};
    result = {DType::f32, queries.most};
    if (kBackward) {
      d_out = queries;
      d_weights = scores;
      d_scores = weights;
      d_keys = d_values = {DType::f32, keys.most};
    }
    place(budget);
  }

  void place(int64_t budget) {
    const auto areas = {&queries, &keys,      &values,   &scores, &weights, &result,
                        &d_out,   &d_weights, &d_scores, &d_keys, &d_values};
    int64_t unit_bytes = 0;
    for (const Area* area : areas) unit_bytes += area->unit_bytes();
    units = std::clamp<int64_t>(budget / unit_bytes, 1, std::min(all_units, kMaxUnits));
    for (Area* area : areas) {
      area->offset = bytes;
      bytes += round_up(units * area->unit_bytes(), kAlignment);
    }
  }
};

/// Lists an op's tasks.
template <class AttentionOp>
class Planner {
 public:
  Planner(const AttentionOp& op, const Multiplier& multiplier, int64_t budget, std::byte* workspace)
      : op_(op), multiplier_(multiplier), layout_(op, budget), workspace_(workspace) {}

  Task plan() && {
    for (int64_t unit = 0; unit < layout_.all_units; unit += layout_.units) {
      plan_units({.heads = op_.heads,
                  .length = op_.length,
                  .first_unit = unit,
                  .units = std::min(layout_.units, layout_.all_units - unit),
                  .positions = op_.length});
    }
    return in_order(std::move(tasks_));
  }

 private:
  static constexpr bool kBackward = std::is_same_v<AttentionOp, op::AttentionBackward>;

  void plan_units(const Piece& whole) {
    add_pack(whole, key_columns(op_.qkv), layout_.keys);
    add_pack(whole, value_columns(op_.qkv), layout_.values);
    // The last queries go first: without a window they reach every key, so they can start the keys'
    // gradients.
    if (kBackward && op_.window > 0) {
      add_zeros(whole, layout_.d_keys);
      add_zeros(whole, layout_.d_values);
    }
    for (int64_t index = divide_up(op_.length, layout_.positions) - 1; index >= 0; --index) {
      Piece piece = whole;
      piece.first_position = index * layout_.positions;
      piece.positions = std::min(layout_.positions, op_.length - piece.first_position);
      add_scores(piece);
      if constexpr (kBackward) {
        add_gradients(piece);
      } else {
        add_output(piece);
      }
    }
    if constexpr (kBackward) {
      add_unpack(whole, layout_.d_keys, key_columns(op_.d_qkv));
      add_unpack(whole, layout_.d_values, value_columns(op_.d_qkv));
    }
  }

  void add_scores(const Piece& piece) {
    add_pack(piece, query_columns(op_.qkv), layout_.queries);
    add_product(piece, {.a = per_query(layout_.queries, piece),
                        .b = per_key(layout_.keys, piece).transposed(),
                        .out = per_pair(layout_.scores, piece),
                        .alpha = scale()});
  }

  void add_output(const Piece& piece) {
    add_softmax(piece);
    add_product(piece, {.a = per_pair(layout_.weights, piece),
                        .b = per_key(layout_.values, piece),
                        .out = per_query(layout_.result, piece)});
    add_unpack(piece, layout_.result, query_columns(op_.out));
  }

  void add_gradients(const Piece& piece) {
    const Matrices d_out = per_query(layout_.d_out, piece);
    const Matrices d_scores = per_pair(layout_.d_scores, piece);
    add_pack(piece, query_columns(op_.d_out), layout_.d_out);
    add_product(piece, {.a = d_out,
                        .b = per_key(layout_.values, piece).transposed(),
                        .out = per_pair(layout_.d_weights, piece)});
    add_softmax(piece);
    add_product(piece, {.a = d_scores,
                        .b = per_key(layout_.keys, piece),
                        .out = per_query(layout_.result, piece),
                        .alpha = scale()});
    add_unpack(piece, layout_.result, query_columns(op_.d_qkv));

    // A group's queries are rows of one matrix, so these sum over the group too.
    const bool starts = op_.window == 0 && piece.first_position + piece.positions == op_.length;
    const Matrices d_keys = per_key(layout_.d_keys, piece);
    const Matrices d_values = per_key(layout_.d_values, piece);
    add_product(piece, {.a = d_scores.transposed(),
                        .b = per_query(layout_.queries, piece),
                        .out = d_keys,
                        .alpha = scale(),
                        .addend = starts ? nullptr : d_keys.data});
    add_product(piece, {.a = per_pair(layout_.weights, piece).transposed(),
                        .b = d_out,
                        .out = d_values,
                        .addend = starts ? nullptr : d_values.data});
  }

  void add_product(const Piece& piece, Product product) {
    product.batch = piece.units;
    tasks_.push_back(multiplier_.prepare(product));
  }

  void add_softmax(const Piece& piece) {
    const Scores scores{.first_key = first_key(piece),
                        .keys = keys_reached(piece),
                        .row_stride = layout_.scores.most.cols,
                        .scores = static_cast<float*>(address(layout_.scores)),
                        .weights = address(layout_.weights),
                        .d_weights = kBackward ? static_cast<float*>(address(layout_.d_weights)) : nullptr,
                        .d_scores = kBackward ? address(layout_.d_scores) : nullptr};
    tasks_.emplace_back(
        [op = op_, piece, scores](const Context& context) { softmax(op, piece, scores, context); });
  }

  void add_zeros(const Piece& piece, const Area& area) {
    const op::Fill fill{.out = {address(area), area.dtype, piece.units, area.most.size()}};
    tasks_.emplace_back([fill](const Context& context) { run(fill, context); });
  }

  void add_pack(const Piece& piece, const HeadColumns& from, const Area& to) {
    void* packed = address(to);
    tasks_.emplace_back([=](const Context& context) { pack(piece, from, packed, context); });
  }

  void add_unpack(const Piece& piece, const Area& from, const HeadColumns& to) {
    const auto* packed = static_cast<const float*>(address(from));
    tasks_.emplace_back([=](const Context& context) { unpack(piece, packed, to, context); });
  }

  HeadColumns query_columns(const Tensor& tensor) const { return {tensor, 0, op_.heads.group()}; }
  HeadColumns key_columns(const Tensor& tensor) const { return {tensor, op_.heads.key_offset(0)}; }
  HeadColumns value_columns(const Tensor& tensor) const { return {tensor, op_.heads.value_offset(0)}; }

  Matrices per_query(const Area& area, const Piece& piece) const {
    return {address(area), area.dtype, piece.positions * op_.heads.group(), op_.heads.dim};
  }
  Matrices per_key(const Area& area, const Piece& piece) const {
    std::byte* first = workspace_ + area.offset + first_key(piece) * op_.heads.dim * size_of(area.dtype);
    return {first, area.dtype, keys_reached(piece), op_.heads.dim, op_.heads.dim, area.most.size()};
  }
  Matrices per_pair(const Area& area, const Piece& piece) const {
    return {address(area), area.dtype, piece.positions * op_.heads.group(), keys_reached(piece),
            area.most.cols};
  }

  void* address(const Area& area) const { return workspace_ + area.offset; }
  float scale() const { return op_.scoring.scale_for(op_.heads); }
  int64_t first_key(const Piece& piece) const {
    return op::window_first(piece.first_position, op_.window) / kKeyMultiple * kKeyMultiple;
  }
  /// From first_key() on.
  int64_t keys_reached(const Piece& piece) const {
    const int64_t last = piece.first_position + piece.positions - 1;
    return (op_.causal ? last + 1 : op::window_end(last, op_.window, op_.length)) - first_key(piece);
  }

  const AttentionOp& op_;
  const Multiplier& multiplier_;
  Layout layout_;
  std::byte* workspace_;
  std::vector<Task> tasks_;
};

}  // namespace
}  // namespace general

int64_t GeneralAttention::workspace_bytes(const op::Attention& op) const {
  return general::Layout(op, budget_).bytes;
}

int64_t GeneralAttention::workspace_bytes(const op::AttentionBackward& op) const {
  return general::Layout(op, budget_).bytes;
}

Task GeneralAttention::prepare(const op::Attention& op, std::byte* workspace) const {
  return general::Planner(op, multiplier_, budget_, workspace).plan();
}

Task GeneralAttention::prepare(const op::AttentionBackward& op, std::byte* workspace) const {
  return general::Planner(op, multiplier_, budget_, workspace).plan();
}

}  // namespace dew::cuda
