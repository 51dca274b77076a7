#define HWY_TARGET_INCLUDE "backend/cpu/attention.cpp"
#include "backend/cpu/per_target-inl.h"

#include "backend/cpu/attention-inl.h"
#include "backend/cpu/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

/// Narrow blocks compute fewer masked scores; wide ones pass over the keys less often. A product only one
/// vector wide is bound by load latency.
int64_t block_size(int64_t length) {
  return length <= 128 && 4 * kLanes <= kMaxQueries ? kMaxQueries / 2 : kMaxQueries;
}

/// A thread's scratch memory. A head is copied to be contiguous, since its strided rows in `qkv` would map to
/// only a few cache sets.
struct Buffers {
  Rows<float> keys, values, d_keys, d_values;  // [length, dim]
  Rows<float> scores, d_scores;                // [length, block]
  Rows<float> transposed;                      // [dim, block]
  Rows<float> queries, d_outs;                 // [block, dim]
  int64_t floats = 0;

  Buffers(float* scratch, int64_t length, int64_t dim) {
    ScratchParts parts(scratch);
    const int64_t block = block_size(length);
    for (Rows<float>* part : {&keys, &values, &d_keys, &d_values}) *part = parts.take(length, dim);
    for (Rows<float>* part : {&scores, &d_scores}) *part = parts.take(length, block);
    transposed = parts.take(dim, block);
    for (Rows<float>* part : {&queries, &d_outs}) *part = parts.take(block, dim);
    floats = parts.floats();
  }
};

void copy_rows(Rows<const float> x, Rows<float> out, Shape shape, float factor = 1) {
  // A head is a few vectors wide, so the long loop is the one down its rows.
  each_vector(shape.cols, [&](auto at) {
    const float* from = x.data;
    float* to = out.data;
    for (int64_t row = 0; row < shape.rows; ++row, from += x.stride, to += out.stride)
      at.store(to, at.load(from) * splat(factor));
  });
}

/// Copies a head's values, and its keys with the scores' scale folded in.
template <class AttentionOp>
void load_head(const AttentionOp& op, int64_t sequence, int64_t kv_head, const Buffers& buffers) {
  const Rows<const float> qkv = rows_of(op.qkv).from(sequence * op.length, 0);
  const Shape shape{op.length, op.heads.dim};
  copy_rows(qkv.from(0, op.heads.key_offset(kv_head)), buffers.keys, shape, op.scoring.scale_for(op.heads));
  copy_rows(qkv.from(0, op.heads.value_offset(kv_head)), buffers.values, shape);
}

/// out[key][query] = per_key[key] . per_query[query]. Lanes past the last query hold leftovers.
void dot_products(Rows<const float> per_key, Rows<const float> per_query, const QueryBlock& block,
                  const Buffers& buffers, Rows<float> out) {
  const int64_t dim = per_key.stride;
  transpose(per_query, {block.count, dim}, buffers.transposed);
  multiply(Left::plain(per_key.from(block.keys.first, 0)), Right::plain(buffers.transposed), {.out = out},
           {block.keys.size(), block.width, dim});
}

void forward_block(const op::Attention& op, int64_t head, const QueryBlock& block, const Buffers& buffers) {
  const int64_t dim = op.heads.dim;
  dot_products(buffers.keys, rows_of(op.qkv).from(block.row, head * dim), block, buffers, buffers.scores);
  cap_and_mask(block, buffers.scores, op.scoring.cap, 1);
  const Denominators softmax = exponentiate(block, buffers.scores, 1);
  multiply(Left::transposed(buffers.scores), Right::plain(buffers.values.from(block.keys.first, 0)),
           {.out = buffers.d_outs}, {block.count, dim, block.keys.size()});
  finish_queries(op, head, block, softmax, buffers.d_outs);
}

void backward_block(const op::AttentionBackward& op, int64_t head, const QueryBlock& block,
                    const Buffers& buffers) {
  const int64_t dim = op.heads.dim;
  copy_rows(rows_of(op.qkv).from(block.row, head * dim), buffers.queries, {block.count, dim});
  copy_rows(rows_of(op.d_out).from(block.row, head * dim), buffers.d_outs, {block.count, dim});
  dot_products(buffers.keys, buffers.queries, block, buffers, buffers.scores);
  dot_products(buffers.values, buffers.d_outs, block, buffers, buffers.d_scores);
  cap_and_mask(block, buffers.scores, op.scoring.cap, 1);
  softmax_backward(op, head, block, 1, buffers.scores, buffers.d_scores);

  const Rows<float> d_keys = buffers.d_keys.from(block.keys.first, 0);
  const Rows<float> d_values = buffers.d_values.from(block.keys.first, 0);
  const Extent per_key{block.keys.size(), dim, block.count};
  multiply(Left::plain(buffers.scores), Right::plain(buffers.d_outs), {.out = d_values, .addend = d_values},
           per_key);
  multiply(Left::plain(buffers.d_scores), Right::plain(buffers.queries), {.out = d_keys, .addend = d_keys},
           per_key);
  multiply(Left::transposed(buffers.d_scores), Right::plain(buffers.keys.from(block.keys.first, 0)),
           {.out = rows_of(op.d_qkv).from(block.row, head * dim)}, {block.count, dim, block.keys.size()});
}

/// The query heads that share a key head add to its gradient, so one task takes them all, in order.
void backward_group(const op::AttentionBackward& op, int64_t sequence, int64_t kv_head,
                    const Buffers& buffers) {
  const Shape shape{op.length, op.heads.dim};
  load_head(op, sequence, kv_head, buffers);
  std::fill_n(buffers.d_keys.data, shape.size(), 0.F);
  std::fill_n(buffers.d_values.data, shape.size(), 0.F);
  for (int64_t query = 0; query < op.length; query += block_size(op.length)) {
    const QueryBlock block = block_at(op, sequence, query, block_size(op.length));
    for (int64_t member = 0; member < op.heads.group(); ++member) {
      backward_block(op, kv_head * op.heads.group() + member, block, buffers);
    }
  }
  const Rows<float> d_qkv = rows_of(op.d_qkv).from(sequence * op.length, 0);
  copy_rows(buffers.d_keys, d_qkv.from(0, op.heads.key_offset(kv_head)), shape,
            op.scoring.scale_for(op.heads));
  copy_rows(buffers.d_values, d_qkv.from(0, op.heads.value_offset(kv_head)), shape);
}

template <class AttentionOp>
int64_t attention_floats(const AttentionOp& op) {
  if (op.qkv.dtype == DType::bf16) return bf16_attention_floats(op.length, op.heads);
  return Buffers(nullptr, op.length, op.heads.dim).floats;
}

}  // namespace

int64_t scratch_floats(const op::Attention& op) {
  return attention_floats(op);
}

int64_t scratch_floats(const op::AttentionBackward& op) {
  return attention_floats(op);
}

void run(const op::Attention& op, const Context& context) {
  if (op.qkv.dtype == DType::bf16) return run_in_bf16(op, context);
  for_heads(op, op.heads.query, [&](int64_t sequence, int64_t head) {
    const Buffers buffers(context.thread_scratch(), op.length, op.heads.dim);
    load_head(op, sequence, head / op.heads.group(), buffers);
    for (int64_t query = 0; query < op.length; query += block_size(op.length)) {
      forward_block(op, head, block_at(op, sequence, query, block_size(op.length)), buffers);
    }
  });
}

void run(const op::AttentionBackward& op, const Context& context) {
  if (op.qkv.dtype == DType::bf16) return run_in_bf16(op, context);
  for_heads(op, op.heads.kv, [&](int64_t sequence, int64_t kv_head) {
    backward_group(op, sequence, kv_head, Buffers(context.thread_scratch(), op.length, op.heads.dim));
  });
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
