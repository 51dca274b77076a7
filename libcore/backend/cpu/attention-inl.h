// What attention in f32 and in bf16 share: all but their products.
//
// A task takes one head of one sequence, a block of queries at a time. A block's scores are held transposed,
// [keys, queries], so that the softmax runs down the lanes, and only for the keys that some query of it sees.

#include "backend/cpu/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {

void run_in_bf16(const op::Attention& op, const Context& context);
void run_in_bf16(const op::AttentionBackward& op, const Context& context);
int64_t bf16_attention_floats(int64_t length, const op::Heads& heads);

constexpr int64_t kMaxQueries = 32;

/// One value for each query of a block.
using PerQuery = std::array<float, kMaxQueries>;

struct KeyRange {
  int64_t first = 0;
  int64_t end = 0;

  int64_t size() const { return end - first; }
};

struct QueryBlock {
  int64_t row = 0;  // of the first query, in the op's operands
  int64_t count = 0;
  int64_t width = 0;  // `count`, rounded up to whole vectors
  KeyRange keys;      // that some query sees
  KeyRange shared;    // that every query sees
  std::array<int32_t, kMaxQueries> firsts{};
  std::array<int32_t, kMaxQueries> ends{};
};

template <class AttentionOp>
QueryBlock block_at(const AttentionOp& op, int64_t sequence, int64_t query, int64_t size) {
  const int64_t count = std::min(size, op.length - query);
  QueryBlock block{.row = sequence * op.length + query,
                   .count = count,
                   .width = round_up(count, kLanes),
                   .keys = {op.length, 0},
                   .shared = {0, op.length}};
  for (int64_t index = 0; index < count; ++index) {
    const int64_t position = query + index;
    KeyRange seen{op::window_first(position, op.window),
                  op.causal ? position + 1 : op::window_end(position, op.window, op.length)};
    if (const int32_t* bounds = rows_of<int32_t>(op.bounds)[block.row + index]) {
      seen = {std::max<int64_t>(seen.first, bounds[0]), std::min<int64_t>(seen.end, bounds[1])};
    }
    block.firsts[index] = static_cast<int32_t>(seen.first);
    block.ends[index] = static_cast<int32_t>(seen.end);
    block.shared = {std::max(block.shared.first, seen.first), std::min(block.shared.end, seen.end)};
    if (seen.size() > 0)
      block.keys = {std::min(block.keys.first, seen.first), std::max(block.keys.end, seen.end)};
  }
  if (block.keys.size() <= 0) block.keys = {};
  return block;
}

/// Caps the scores, which are yet to be multiplied by `scale`, and sets those of masked keys to minus
/// infinity.
inline void cap_and_mask(const QueryBlock& block, Rows<float> scores, float cap, float scale) {
  for (int64_t key = 0; cap > 0 && key < block.keys.size(); ++key)
    soft_cap(scores[key], block.width, cap / scale);
  const hn::RebindToSigned<Floats> ints;
  const auto mask_keys = [&](KeyRange range) {
    for (int64_t lane = 0; lane < block.width; lane += kLanes) {
      const auto firsts = hn::LoadU(ints, &block.firsts[lane]);
      const auto ends = hn::LoadU(ints, &block.ends[lane]);
      for (int64_t key = range.first; key < range.end; ++key) {
        const auto index = hn::Set(ints, static_cast<int32_t>(key));
        const auto seen = hn::RebindMask(Floats(), hn::AndNot(index < firsts, index < ends));
        float* row = scores[key - block.keys.first];
        Whole{lane}.store(row, hn::IfThenElse(seen, Whole{lane}.load(row), splat(-kInfinity)));
      }
    }
  };
  if (block.shared.size() <= 0) return mask_keys(block.keys);
  mask_keys({block.keys.first, block.shared.first});
  mask_keys({block.shared.end, block.keys.end});
}

/// A query's softmax divides by sum * e^maximum.
struct Denominators {
  PerQuery maxima{};
  PerQuery sums{};
};

/// Replaces each score with e^(scale score - its query's largest).
inline Denominators exponentiate(const QueryBlock& block, Rows<float> scores, float scale) {
  Denominators softmax;
  float* const end = scores[block.keys.size()];
  for (int64_t lane = 0; lane < block.width; lane += kLanes) {
    const Whole at{lane};
    const Vec lowest = splat(std::numeric_limits<float>::lowest());  // finite, for a query that sees no key
    Vec maximum = lowest;
    for (const float* row = scores.data; row < end; row += scores.stride)
      maximum = hn::Max(maximum, at.load(row));
    maximum = hn::Max(maximum * splat(scale), lowest);
    Vec sum = splat(0);
    for (float* row = scores.data; row < end; row += scores.stride) {
      const Vec term = exp(hn::MulSub(at.load(row), splat(scale), maximum));
      at.store(row, term);
      sum += term;
    }
    at.store(softmax.maxima.data(), maximum);
    at.store(softmax.sums.data(), sum);
  }
  return softmax;
}

/// Writes a block's results, given each query's sum of values before the division.
inline void finish_queries(const op::Attention& op, int64_t head, const QueryBlock& block,
                           const Denominators& softmax, Rows<const float> mixed) {
  const int64_t dim = op.heads.dim;
  with_element_type(op.out, [&]<class T>() {
    for (int64_t query = 0; query < block.count; ++query) {
      const float sum = softmax.sums[query];
      scale_row(mixed[query], sum == 0 ? 0 : 1 / sum, rows_of<T>(op.out)[block.row + query] + head * dim,
                dim);
      rows_of(op.log_sum)[block.row + query][head] = sum == 0 ? 0 : softmax.maxima[query] + std::log(sum);
    }
  });
}

/// Turns the scores into probabilities p, and their gradients d into p (d - the query's mean of d), times
/// the slope of any cap.
inline void softmax_backward(const op::AttentionBackward& op, int64_t head, const QueryBlock& block,
                             float scale, Rows<float> scores, Rows<float> d_scores) {
  const int64_t dim = op.heads.dim;
  PerQuery log_sums{};
  PerQuery means{};
  with_element_type(op.out, [&]<class T>() {
    for (int64_t query = 0; query < block.count; ++query) {
      const int64_t row = block.row + query;
      log_sums[query] = rows_of(op.log_sum)[row][head];
      means[query] = dot(rows_of<T>(op.d_out)[row] + head * dim, rows_of<T>(op.out)[row] + head * dim, dim);
    }
  });
  const int64_t end = block.keys.size() * scores.stride;
  const float cap = op.scoring.cap;
  for (int64_t lane = 0; lane < block.width; lane += kLanes) {
    const Vec log_sum = Whole{lane}.load(log_sums.data());
    const Vec mean = Whole{lane}.load(means.data());
    for (Whole at{lane}; at.offset < end; at.offset += scores.stride) {
      const Vec score = at.load(scores.data);
      const Vec probability = exp(hn::MulSub(score, splat(scale), log_sum));
      Vec d_score = probability * (at.load(d_scores.data) - mean);
      if (cap > 0) {
        const Vec tangent = hn::Max(score * splat(scale / cap), splat(-1));  // finite, for a masked key
        d_score = d_score * hn::NegMulAdd(tangent, tangent, splat(1));
      }
      at.store(scores.data, probability);
      at.store(d_scores.data, d_score);
    }
  }
}

/// Calls `body(sequence, head)`. Short sequences keep their heads together, which share cache lines.
template <class AttentionOp, class Body>
void for_heads(const AttentionOp& op, int64_t heads, const Body& body) {
  const Shape tasks{op.qkv.rows / op.length * heads, op.length * op.heads.dim * 2};
  for_rows(tasks, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) body(task / heads, task % heads);
  });
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
