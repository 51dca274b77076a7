#define HWY_TARGET_INCLUDE "backend/cpu/activation.cpp"
#include "backend/cpu/per_target-inl.h"

#include "backend/cpu/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dew::cpu::HWY_NAMESPACE {
namespace {

using op::Activation;

/// An activation and its derivative at one vector. The compiler drops whichever is not used.
struct Activated {
  Vec value;
  Vec derivative;
};

/// x sigmoid(u), given du / dx.
HWY_INLINE Activated self_gated(Vec x, Vec u, Vec d_u) {
  const Vec gate = sigmoid(u);
  const Vec value = x * gate;
  return {value, hn::MulAdd(hn::NegMulAdd(value, gate, value), d_u, gate)};
}

/// x Phi(x). The tail of Phi is formula 26.2.17 of Abramowitz and Stegun, within 8e-8.
HWY_INLINE Activated exact_gelu(Vec x) {
  const Vec density = exp(x * x * splat(-0.5F)) * splat(0.398942280F);
  const Vec t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1));
  Vec series = hn::MulAdd(splat(1.330274429F), t, splat(-1.821255978F));
  series = hn::MulAdd(series, t, splat(1.781477937F));
  series = hn::MulAdd(series, t, splat(-0.356563782F));
  series = hn::MulAdd(series, t, splat(0.319381530F));
  const Vec tail = series * t * density;
  const Vec gate = hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
  return {x * gate, hn::MulAdd(x, density, gate)};
}

template <Activation kKind>
HWY_INLINE Activated evaluate(Vec x) {
  if constexpr (kKind == Activation::gelu) {
    // (1 + tanh(v)) / 2 is sigmoid(2 v).
    constexpr float kLinear = 1.59576912F;  // 2 sqrt(2 / pi)
    constexpr float kCubic = kLinear * 0.044715F;
    const Vec square = x * x;
    return self_gated(x, x * hn::MulAdd(square, splat(kCubic), splat(kLinear)),
                      hn::MulAdd(square, splat(3 * kCubic), splat(kLinear)));
  } else if constexpr (kKind == Activation::gelu_erf) {
    return exact_gelu(x);
  } else if constexpr (kKind == Activation::silu) {
    return self_gated(x, x, splat(1));
  } else if constexpr (kKind == Activation::relu) {
    return {hn::IfThenZeroElse(x < splat(0), x), hn::IfThenElseZero(x > splat(0), splat(1))};
  } else if constexpr (kKind == Activation::tanh) {
    const Vec value = tanh(x);
    return {value, hn::NegMulAdd(value, value, splat(1))};
  } else if constexpr (kKind == Activation::sigmoid) {
    const Vec value = sigmoid(x);
    return {value, hn::NegMulAdd(value, value, value)};
  } else {
    return {x, splat(1)};
  }
}

template <class T, Activation kKind>
void forward_row(const T* x, T* out, int64_t width) {
  each_vector(width, [&](auto at) { at.store(out, evaluate<kKind>(at.load(x)).value); });
}

template <class T, Activation kKind>
void gated_row(const T* x, T* out, int64_t width) {
  each_vector(width, [&](auto at) { at.store(out, evaluate<kKind>(at.load(x)).value * at.load(x + width)); });
}

template <class T, Activation kKind>
void backward_row(const T* x, const T* d_out, T* d_x, int64_t width) {
  each_vector(width,
              [&](auto at) { at.store(d_x, evaluate<kKind>(at.load(x)).derivative * at.load(d_out)); });
}

template <class T, Activation kKind>
void gated_backward_row(const T* x, const T* d_out, T* d_x, int64_t width) {
  each_vector(width, [&](auto at) {
    const Activated gate = evaluate<kKind>(at.load(x));
    const Vec d = at.load(d_out);
    at.store(d_x, gate.derivative * (d * at.load(x + width)));
    at.store(d_x + width, gate.value * d);
  });
}

template <class T>
struct RowKernels {
  void (*forward)(const T* x, T* out, int64_t width);
  void (*backward)(const T* x, const T* d_out, T* d_x, int64_t width);
};

template <class T, Activation kKind>
RowKernels<T> row_kernels(bool gated) {
  if (gated) return {gated_row<T, kKind>, gated_backward_row<T, kKind>};
  return {forward_row<T, kKind>, backward_row<T, kKind>};
}

template <class T>
RowKernels<T> row_kernels(Activation kind, bool gated) {
  switch (kind) {
    case Activation::gelu: return row_kernels<T, Activation::gelu>(gated);
    case Activation::gelu_erf: return row_kernels<T, Activation::gelu_erf>(gated);
    case Activation::relu: return row_kernels<T, Activation::relu>(gated);
    case Activation::silu: return row_kernels<T, Activation::silu>(gated);
    case Activation::tanh: return row_kernels<T, Activation::tanh>(gated);
    case Activation::sigmoid: return row_kernels<T, Activation::sigmoid>(gated);
    case Activation::none: break;
  }
  return row_kernels<T, Activation::none>(gated);
}

}  // namespace

void activate(Activation activation, Rows<const float> x, Rows<float> out, Shape shape) {
  const auto forward = row_kernels<float>(activation, false).forward;
  for (int64_t row = 0; row < shape.rows; ++row) forward(x[row], out[row], shape.cols);
}

void run(const op::Activate& op, const Context& /*context*/) {
  with_element_type(op.x, [&]<class T>() {
    const auto forward = row_kernels<T>(op.activation, op.gated).forward;
    for_rows(op.out.shape(), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row)
        forward(rows_of<T>(op.x)[row], rows_of<T>(op.out)[row], op.out.cols);
    });
  });
}

int64_t workspace_bytes(const op::ActivateBackward& op) {
  return op.d_bias ? workspace_bytes(op::SumRows{.x = op.d_x, .total = op.d_bias}) : 0;
}

void run(const op::ActivateBackward& op, const Context& context) {
  with_element_type(op.x, [&]<class T>() {
    const auto backward = row_kernels<T>(op.activation, op.gated).backward;
    for_rows(op.d_out.shape(), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        backward(rows_of<T>(op.x)[row], rows_of<T>(op.d_out)[row], rows_of<T>(op.d_x)[row], op.d_out.cols);
      }
    });
  });
  if (op.d_bias) run(op::SumRows{.x = op.d_x, .total = op.d_bias}, context);
}

}  // namespace dew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
