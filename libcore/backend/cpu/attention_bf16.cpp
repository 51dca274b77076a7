#define HWY_TARGET_INCLUDE "backend/cpu/attention_bf16.cpp"
#include "backend/cpu/per_target-inl.h"

#include "backend/cpu/attention-inl.h"
#include "backend/cpu/product-inl.h"
// After product-inl.h.
#include "backend/cpu/pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

// A unit takes its left side by rows. So the sums over keys are made transposed, as V^T P^T and K^T dS^T,
// from a head that is transposed once. Keys, queries and a head's columns are padded with zeros to whole
// tiles.

constexpr int64_t kPadding = op::Panels::kBf16Multiple;
static_assert(kPadding == kMaxQueries);

class Bf16Head {
 public:
  Bf16Head(const Bf16Unit* unit, float* scratch, int64_t length, const op::Heads& heads)
      : unit_(unit), heads_(heads), length_(length), parts_(scratch) {}

  int64_t floats() const { return parts_.floats(); }

  void forward(const op::Attention& op, int64_t sequence, int64_t head) {
    const Rows<const Bf16> qkv = rows_of<Bf16>(op.qkv).from(sequence * length_, 0);
    const int64_t kv_head = head / heads_.group();
    const float scale = op.scoring.scale_for(heads_);
    pad(qkv.from(0, heads_.key_offset(kv_head)), keys_);
    pack_transposed_rows(qkv.from(0, heads_.value_offset(kv_head)), shape(), transposed_);
    for (int64_t query = 0; query < length_; query += kMaxQueries) {
      const QueryBlock block = padded(block_at(op, sequence, query, kMaxQueries));
      dot_products(keys_, rows_of<Bf16>(op.qkv).from(block.row, head * heads_.dim), block, scores_);
      cap_and_mask(block, scores_, op.scoring.cap, scale);
      const Denominators softmax = exponentiate(block, scores_, scale);
      sum_over_keys(scores_, block);
      finish_queries(op, head, block, softmax, per_query_);
    }
  }

  /// The query heads that share a key head add to its gradient, so one task takes them all, in order.
  void backward(const op::AttentionBackward& op, int64_t sequence, int64_t kv_head) {
    const Rows<const Bf16> qkv = rows_of<Bf16>(op.qkv).from(sequence * length_, 0);
    pad(qkv.from(0, heads_.key_offset(kv_head)), keys_);
    pad(qkv.from(0, heads_.value_offset(kv_head)), values_);
    pack_transposed_rows(keys_, shape(), transposed_);
    for (const Rows<float> sums : {d_keys_, d_values_}) std::fill(sums[0], sums[padded_length_], 0.F);
    for (int64_t query = 0; query < length_; query += kMaxQueries) {
      const QueryBlock block = padded(block_at(op, sequence, query, kMaxQueries));
      for (int64_t member = 0; member < heads_.group(); ++member)
        backward_block(op, kv_head * heads_.group() + member, block);
    }
    const float scale = op.scoring.scale_for(heads_);
    const Rows<Bf16> d_qkv = rows_of<Bf16>(op.d_qkv).from(sequence * length_, 0);
    for (int64_t key = 0; key < length_; ++key) {
      scale_row(d_keys_[key], scale, d_qkv[key] + heads_.key_offset(kv_head), heads_.dim);
      copy_row(d_values_[key], d_qkv[key] + heads_.value_offset(kv_head), heads_.dim);
    }
  }

 private:
  Shape shape() const { return {length_, heads_.dim}; }

  static QueryBlock padded(QueryBlock block) {
    block.width = kMaxQueries;
    block.keys = {block.keys.first / kPadding * kPadding, round_up(block.keys.end, kPadding)};
    return block;
  }

  void pad(Rows<const Bf16> head, Rows<Bf16> out) const {
    pack_rows(head, shape(), out);
    std::fill(out[length_], out[padded_length_], 0);
  }

  /// out[key][query] = per_key[key] . per_query[query]
  void dot_products(Rows<const Bf16> per_key, Rows<const Bf16> per_query, const QueryBlock& block,
                    Rows<float> out) const {
    const PairPanels b{pairs_, padded_dim_};
    if (block.count <= kPanelRows) std::fill(b.panels()[1], b.panels()[2], 0);
    pack_transposed_pairs(per_query, {block.count, heads_.dim}, b);
    unit_->multiply({per_key.from(block.keys.first, 0), b.panels(), out, block.keys.size(),
                     kMaxQueries / kPanelRows, b.depth});
  }

  /// per_query_[query] = the sum of weights[key][query] times that key's row of the transposed head
  void sum_over_keys(Rows<const float> weights, const QueryBlock& block) const {
    const PairPanels b{pairs_, block.keys.size()};
    pack_pairs(weights, {b.depth, kMaxQueries}, b);
    if (b.depth == 0) std::fill(per_column_[0], per_column_[heads_.dim], 0.F);
    unit_->multiply({transposed_.from(0, block.keys.first), b.panels(), per_column_,
                     b.depth > 0 ? heads_.dim : 0, kMaxQueries / kPanelRows, b.depth});
    transpose(per_column_, {heads_.dim, block.count}, per_query_);
  }

  /// sums[key] += the sum of weights[key][query] per_query[query]
  void add_over_queries(Rows<const float> weights, Rows<const Bf16> per_query, const QueryBlock& block,
                        Rows<float> sums) const {
    const PairPanels b{pairs_, kMaxQueries};
    pack_pairs(per_query, {block.count, heads_.dim}, b);
    copy_row(weights.data, rounded_.data, block.keys.size() * kMaxQueries);
    unit_->multiply({rounded_, b.panels(), sums.from(block.keys.first, 0), block.keys.size(),
                     divide_up(heads_.dim, kPanelRows), kMaxQueries, true});
  }

  void backward_block(const op::AttentionBackward& op, int64_t head, const QueryBlock& block) const {
    const auto rows_in = [&](const Tensor& tensor) {
      return rows_of<Bf16>(tensor).from(block.row, head * heads_.dim);
    };
    const float scale = op.scoring.scale_for(heads_);
    dot_products(keys_, rows_in(op.qkv), block, scores_);
    dot_products(values_, rows_in(op.d_out), block, d_scores_);
    cap_and_mask(block, scores_, op.scoring.cap, scale);
    softmax_backward(op, head, block, scale, scores_, d_scores_);
    add_over_queries(scores_, rows_in(op.d_out), block, d_values_);
    add_over_queries(d_scores_, rows_in(op.qkv), block, d_keys_);
    sum_over_keys(d_scores_, block);
    for (int64_t query = 0; query < block.count; ++query)
      scale_row(per_query_[query], scale, rows_in(op.d_qkv)[query], heads_.dim);
  }

  const Bf16Unit* unit_;
  op::Heads heads_;
  int64_t length_;
  int64_t padded_length_ = round_up(length_, kPadding);
  int64_t padded_dim_ = round_up(heads_.dim, kPadding);
  ScratchParts parts_;
  Rows<Bf16> keys_ = parts_.take<Bf16>(padded_length_, padded_dim_);
  Rows<Bf16> values_ = parts_.take<Bf16>(padded_length_, padded_dim_);
  // An odd number of cache lines long, so that its rows do not crowd into a few cache sets.
  Rows<Bf16> transposed_ = parts_.take<Bf16>(padded_dim_, padded_length_ | kPadding);
  Rows<Bf16> rounded_ = parts_.take<Bf16>(padded_length_, kMaxQueries);
  Bf16* pairs_ = parts_.take<Bf16>(std::max(padded_length_, padded_dim_), kMaxQueries).data;
  Rows<float> scores_ = parts_.take(padded_length_, kMaxQueries);
  Rows<float> d_scores_ = parts_.take(padded_length_, kMaxQueries);
  Rows<float> d_keys_ = parts_.take(padded_length_, padded_dim_);
  Rows<float> d_values_ = parts_.take(padded_length_, padded_dim_);
  Rows<float> per_column_ = parts_.take(padded_dim_, kMaxQueries);
  Rows<float> per_query_ = parts_.take(kMaxQueries, padded_dim_);
};

}  // namespace

int64_t bf16_attention_floats(int64_t length, const op::Heads& heads) {
  return Bf16Head(nullptr, nullptr, length, heads).floats();
}

void run_in_bf16(const op::Attention& op, const Context& context) {
  for_heads(op, op.heads.query, [&](int64_t sequence, int64_t head) {
    Bf16Head(&bf16_unit(context), context.thread_scratch(), op.length, op.heads).forward(op, sequence, head);
  });
}

void run_in_bf16(const op::AttentionBackward& op, const Context& context) {
  for_heads(op, op.heads.kv, [&](int64_t sequence, int64_t kv_head) {
    Bf16Head(&bf16_unit(context), context.thread_scratch(), op.length, op.heads)
        .backward(op, sequence, kv_head);
  });
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
