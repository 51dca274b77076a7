#define HWY_TARGET_INCLUDE "backend/cpu/rope.cpp"
#include "backend/cpu/per_target-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

/// Heads are taken this many at a time, in separate loops, so that none waits for its own square root.
constexpr int64_t kHeadsAtOnce = 16;

/// Some of one row's query heads, or of its key heads.
struct HeadRun {
  int64_t offset = 0;  // in the row
  int64_t count = 0;
  int64_t dim = 0;
  bool keys = false;
};

/// For a norm of the projection, all the query heads count as one, and so do the key heads.
template <class RopeOp, class Body>
HWY_INLINE void each_run(const RopeOp& op, const Body& body) {
  const op::Heads& heads = op.heads;
  if (op.norms_projection) {
    for (const bool keys : {false, true})
      body(HeadRun{keys ? heads.key_offset(0) : 0, 1, (keys ? op.k_gain : op.q_gain).cols, keys});
    return;
  }
  for (int64_t head = 0; head < heads.query + heads.kv;) {
    const bool keys = head >= heads.query;
    const int64_t count = std::min(kHeadsAtOnce, heads.query + (keys ? heads.kv : 0) - head);
    body(HeadRun{head * heads.dim, count, heads.dim, keys});
    head += count;
  }
}

/// 1 / the root mean square of each head.
HWY_INLINE std::array<float, kHeadsAtOnce> scales_of(const float* x, const HeadRun& run, float epsilon) {
  std::array<float, kHeadsAtOnce> scales{};
  const float inverse_width = 1 / static_cast<float>(run.dim);
  for (int64_t head = 0; head < run.count; ++head, x += run.dim) {
    scales[head] = 1 / std::sqrt(dot(x, x, run.dim) * inverse_width + epsilon);
  }
  return scales;
}

HWY_INLINE void normalise(const float* x, const float* gain, float* out, const HeadRun& run, float epsilon) {
  const auto scales = scales_of(x, run, epsilon);
  for (int64_t head = 0; head < run.count; ++head, x += run.dim, out += run.dim) {
    const Vec scale = splat(scales[head]);
    each_vector(run.dim, [&](auto at) { at.store(out, at.load(x) * scale * at.load(gain)); });
  }
}

/// Turns `d` from the gradient of the normalised heads into that of `x`.
HWY_INLINE void normalise_backward(const float* x, const float* gain, float* d, float* d_gain,
                                   const HeadRun& run, float epsilon) {
  const auto scales = scales_of(x, run, epsilon);
  const float inverse_width = 1 / static_cast<float>(run.dim);
  for (int64_t head = 0; head < run.count; ++head, x += run.dim, d += run.dim) {
    const Vec scale = splat(scales[head]);
    Vec along = splat(0);
    each_vector(run.dim, [&](auto at) {
      const Vec product = at.load(d) * at.load(x);
      along = hn::MulAdd(product, at.load(gain), along);
      at.store(d_gain, hn::MulAdd(product, scale, at.load(d_gain)));
    });
    const Vec slope = hn::SumOfLanes(Floats(), along) * (scale * scale * splat(inverse_width));
    each_vector(run.dim, [&](auto at) {
      at.store(d, hn::NegMulAdd(at.load(x), slope, at.load(d) * at.load(gain)) * scale);
    });
  }
}

/// Rotates a row's query and key heads, backwards where `sign` is -1. `out` may be `x`.
template <class RopeOp>
HWY_INLINE void rotate(const RopeOp& op, int64_t row, const float* x, float sign, float* out) {
  const float* angles = rows_of(op.angles)[op::angle_row(op, row)];
  const int64_t dim = op.heads.dim;
  const int64_t half = op.angles.cols / 2;
  const int64_t end = op.heads.value_offset(0);
  if (2 * half < dim) copy_row(x, out, end);
  each_vector(half, [&](auto at) {
    const Vec cos = at.load(angles);
    const Vec sin = at.load(angles + half) * splat(sign);
    for (int64_t head = 0; head < end; head += dim) {
      const Vec first = at.load(x + head);
      const Vec second = at.load(x + head + half);
      at.store(out + head, hn::NegMulAdd(second, sin, first * cos));
      at.store(out + head + half, hn::MulAdd(first, sin, second * cos));
    }
  });
}

void forward_row(const op::Rope& op, int64_t row, const float* x, float* out) {
  const int64_t changed = op.q_gain || op.angles ? op.heads.value_offset(0) : 0;
  if (op.q_gain) {
    each_run(op, [&](const HeadRun& run) {
      normalise(x + run.offset, (run.keys ? op.k_gain : op.q_gain).as<float>(), out + run.offset, run,
                op.epsilon);
    });
  }
  if (op.angles) rotate(op, row, op.q_gain ? out : x, 1, out);
  copy_row(x + changed, out + changed, op.out.cols - changed);
}

void backward_row(const op::RopeBackward& op, int64_t row, float* spare, Rows<float> d_gains) {
  const int64_t spare_row = F32Row::spare_floats(op.d_out, 1);
  const float* d_out = F32Row(op.d_out, row, spare).load();
  const F32Row result(op.d_qkv, row, spare + spare_row);
  float* d_qkv = result.data();
  const int64_t rotated = op.angles ? op.heads.value_offset(0) : 0;
  if (op.angles) rotate(op, row, d_out, -1, d_qkv);
  copy_row(d_out + rotated, d_qkv + rotated, op.d_qkv.cols - rotated);
  if (!op.q_gain) return result.store();
  const float* x = F32Row(op.qkv, row, spare).load();
  each_run(op, [&](const HeadRun& run) {
    normalise_backward(x + run.offset, (run.keys ? op.k_gain : op.q_gain).as<float>(), d_qkv + run.offset,
                       d_gains[run.keys ? 1 : 0], run, op.epsilon);
  });
  result.store();
}

}  // namespace

int64_t scratch_floats(const op::Rope& op) {
  return F32Row::spare_floats(op.out, 2);
}

void run(const op::Rope& op, const Context& context) {
  for_rows(op.out.shape(), [&](int64_t begin, int64_t end) {
    float* spare = context.thread_scratch();
    for (int64_t row = begin; row < end; ++row) {
      const F32Row out(op.out, row, spare + F32Row::spare_floats(op.out, 1));
      forward_row(op, row, F32Row(op.qkv, row, spare).load(), out.data());
      out.store();
    }
  });
}

int64_t scratch_floats(const op::RopeBackward& op) {
  return F32Row::spare_floats(op.d_out, 2);
}

int64_t workspace_bytes(const op::RopeBackward& op) {
  return GradientSums::workspace_bytes(op.q_gain.cols);
}

void run(const op::RopeBackward& op, const Context& context) {
  const GradientSums gradients{
      .shape = op.d_out.shape(), .width = op.q_gain.cols, .totals = {op.d_q_gain, op.d_k_gain}};
  gradients.run(context, [&](int64_t begin, int64_t end, Rows<float> sums) {
    float* spare = context.thread_scratch();
    for (int64_t row = begin; row < end; ++row) backward_row(op, row, spare, sums);
  });
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
