#define HWY_TARGET_INCLUDE "backend/cpu/norm.cpp"
#include "backend/cpu/per_target-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

template <class T>
float mean_of(const T* x, int64_t width) {
  Vec sum = splat(0);
  each_vector(width, [&](auto at) { sum += at.load(x); });
  return sum_of(sum) / static_cast<float>(width);
}

/// Writes a row's sum and statistics.
template <class T>
HWY_INLINE void row_statistics(const op::Norm& op, int64_t row) {
  const int64_t width = op.x.cols;
  const T* x = rows_of<T>(op.x)[row];
  if (op.residual) {
    add_row(x, rows_of<T>(op.residual)[row], rows_of<T>(op.sum)[row], width);
    x = rows_of<T>(op.sum)[row];
  }
  const float mean = op.kind == op::NormKind::layer ? mean_of(x, width) : 0;
  Vec squares = splat(0);
  each_vector(width, [&](auto at) {
    const Vec centred = at.pad(at.load(x) - splat(mean), 0);
    squares = hn::MulAdd(centred, centred, squares);
  });
  float* stats = rows_of(op.stats)[row];
  stats[0] = mean;
  stats[1] = op.kind == op::NormKind::none
                 ? 1
                 : 1 / std::sqrt(sum_of(squares) / static_cast<float>(width) + op.epsilon);
}

template <class T>
HWY_INLINE void normalise_row(const op::Norm& op, int64_t row) {
  const T* x = rows_of<T>(op.residual ? op.sum : op.x)[row];
  const float* gain = rows_of(op.gain).data;
  const float* shift = rows_of(op.shift).data;
  T* out = rows_of<T>(op.out)[row];
  const Vec mean = splat(rows_of(op.stats)[row][0]);
  const Vec scale = splat(rows_of(op.stats)[row][1]);
  each_vector(op.x.cols, [&](auto at) {
    at.store(out, hn::MulAdd((at.load(x) - mean) * scale, at.load(gain), shift ? at.load(shift) : splat(0)));
  });
}

/// With y the normalised row and g = d_out gain: d_x = scale (g - mean(g) - y mean(g y)).
/// An RMS norm has no mean(g).
template <class T>
HWY_INLINE void backward_row(const op::NormBackward& op, int64_t row, float* d_gain, float* d_shift) {
  const int64_t width = op.x.cols;
  const T* x = rows_of<T>(op.x)[row];
  const float* gain = rows_of(op.gain).data;
  const T* d_out = rows_of<T>(op.d_out)[row];
  const T* d_sum = rows_of<T>(op.d_sum)[row];
  T* d_x = rows_of<T>(op.d_x)[row];
  const Vec mean = splat(rows_of(op.stats)[row][0]);
  const Vec scale = splat(rows_of(op.stats)[row][1]);

  Vec sum_g = splat(0);
  Vec sum_gy = splat(0);
  each_vector(width, [&](auto at) {
    const Vec y = (at.load(x) - mean) * scale;
    const Vec d = at.load(d_out);
    const Vec g = d * at.load(gain);
    sum_g += g;
    sum_gy = hn::MulAdd(g, y, sum_gy);
    at.store(d_gain, hn::MulAdd(d, y, at.load(d_gain)));
    if (d_shift) at.store(d_shift, d + at.load(d_shift));
  });

  const float inverse_width = 1 / static_cast<float>(width);
  const Vec mean_g = splat(op.kind == op::NormKind::layer ? sum_of(sum_g) * inverse_width : 0);
  const Vec slope = splat(op.kind == op::NormKind::none ? 0 : sum_of(sum_gy) * inverse_width) * scale;
  each_vector(width, [&](auto at) {
    const Vec inner =
        hn::NegMulAdd(at.load(x) - mean, slope, hn::MulSub(at.load(d_out), at.load(gain), mean_g));
    at.store(d_x, hn::MulAdd(inner, scale, d_sum ? at.load(d_sum) : splat(0)));
  });
}

}  // namespace

void run(const op::Norm& op, const Context& /*context*/) {
  with_element_type(op.x, [&]<class T>() {
    for_rows(op.x.shape(), [&](int64_t begin, int64_t end) {
      // In two loops, no row waits for its own square root.
      for (int64_t row = begin; row < end; ++row) row_statistics<T>(op, row);
      for (int64_t row = begin; row < end; ++row) normalise_row<T>(op, row);
    });
  });
}

int64_t workspace_bytes(const op::NormBackward& op) {
  return GradientSums::workspace_bytes(op.x.cols);
}

void run(const op::NormBackward& op, const Context& context) {
  const GradientSums gradients{.shape = op.x.shape(), .width = op.x.cols, .totals = {op.d_gain, op.d_shift}};
  with_element_type(op.x, [&]<class T>() {
    gradients.run(context, [&](int64_t begin, int64_t end, Rows<float> sums) {
      for (int64_t row = begin; row < end; ++row)
        backward_row<T>(op, row, sums[0], op.d_shift ? sums[1] : nullptr);
    });
  });
  if (op.d_bias) run(op::SumRows{.x = op.d_x, .total = op.d_bias}, context);
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
