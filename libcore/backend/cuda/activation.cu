#include "backend/cuda/kernels.h"
#include "backend/cuda/strips.cuh"

namespace dew::cuda {
namespace {

using op::Activation;

/// An activation and its derivative. The compiler drops whichever is not used.
template <class Value>
struct Activated {
  Value value;
  Value derivative;
};

__device__ Activated<float> sigmoid(float x) {
  const float value = __fdividef(1, 1 + __expf(-x));
  return {value, value - value * value};
}

/// x sigmoid(u), given du / dx.
__device__ Activated<float> self_gated(float x, float u, float d_u) {
  const Activated<float> gate = sigmoid(u);
  return {x * gate.value, gate.value + x * gate.derivative * d_u};
}

template <Activation kKind>
__device__ Activated<float> evaluate(float x) {
  if constexpr (kKind == Activation::gelu) {
    // (1 + tanh(v)) / 2 is sigmoid(2 v).
    constexpr float kLinear = 1.59576912F;  // 2 sqrt(2 / pi)
    constexpr float kCubic = kLinear * 0.044715F;
    return self_gated(x, x * (kLinear + kCubic * x * x), kLinear + 3 * kCubic * x * x);
  } else if constexpr (kKind == Activation::gelu_erf) {
    const float gate = erfcf(x * -0.707106781F) / 2;
    return {x * gate, gate + x * 0.398942280F * __expf(x * x / -2)};
  } else if constexpr (kKind == Activation::silu) {
    return self_gated(x, x, 1);
  } else if constexpr (kKind == Activation::relu) {
    return {x < 0 ? 0 : x, x > 0 ? 1.F : 0.F};
  } else if constexpr (kKind == Activation::tanh) {
    const float value = tanhf(x);
    return {value, 1 - value * value};
  } else {
    return sigmoid(x);
  }
}

template <Activation kKind, int N>
__device__ Activated<Floats<N>> evaluate_each(const Floats<N>& x) {
  Activated<Floats<N>> all;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const Activated<float> one = evaluate<kKind>(x[i]);
    all.value[i] = one.value;
    all.derivative[i] = one.derivative;
  }
  return all;
}

template <int N>
__device__ Activated<Floats<N>> evaluate(Activation kind, const Floats<N>& x) {
  switch (kind) {
    case Activation::gelu: return evaluate_each<Activation::gelu>(x);
    case Activation::gelu_erf: return evaluate_each<Activation::gelu_erf>(x);
    case Activation::relu: return evaluate_each<Activation::relu>(x);
    case Activation::silu: return evaluate_each<Activation::silu>(x);
    case Activation::tanh: return evaluate_each<Activation::tanh>(x);
    case Activation::sigmoid: return evaluate_each<Activation::sigmoid>(x);
    default: return {x, 1};
  }
}

/// Where in x the input of result `index` lies.
__device__ int64_t input_of(int64_t index, int64_t width, bool gated) {
  return gated ? index + index / width * width : index;
}

template <class T, int N>
__global__ void activate(op::Activate op) {
  const int64_t index = thread_in_grid() * N;
  if (index >= op.out.size()) return;
  const T* x = op.x.as<T>() + input_of(index, op.out.cols, op.gated);
  const auto up = fetch_if<N>(op.gated, x, op.out.cols);
  const Floats<N> value = evaluate(op.activation, load<N>(x)).value;
  store(op.out.as<T>() + index, op.gated ? value * up.unpack() : value);
}

template <class T, int N>
__global__ void activate_backward(op::ActivateBackward op) {
  const int64_t index = thread_in_grid() * N;
  if (index >= op.d_out.size()) return;
  const int64_t width = op.d_out.cols;
  const int64_t input = input_of(index, width, op.gated);
  const auto x = fetch<N>(op.x.as<T>() + input);
  const auto up = fetch_if<N>(op.gated, op.x.as<T>(), input + width);
  const Floats<N> d_out = load<N>(op.d_out.as<T>() + index);
  const Activated<Floats<N>> gate = evaluate(op.activation, x.unpack());
  store(op.d_x.as<T>() + input, gate.derivative * (op.gated ? d_out * up.unpack() : d_out));
  if (op.gated) store(op.d_x.as<T>() + input + width, gate.value * d_out);
}

/// Also sums the rows of d_x, as they are stored, into `partials`: [gridDim.y, width].
template <class T, int N>
__global__ void activate_backward_with_bias(op::ActivateBackward op, float* partials) {
  sum_strip<N>(op.x.shape(), partials, false, [&](int64_t index) {
    const auto x = fetch<N>(op.x.as<T>() + index);
    const Floats<N> d_out = load<N>(op.d_out.as<T>() + index);
    const auto d_x = Packed<T, N>::of(evaluate(op.activation, x.unpack()).derivative * d_out);
    store(op.d_x.as<T>() + index, d_x);
    return d_x.unpack();
  });
}

void run_with_bias(const op::ActivateBackward& op, const Context& context) {
  const int64_t parts = row_parts(op.x.rows);
  auto* partials = reinterpret_cast<float*>(context.workspace);
  with_packs({op.x.dtype, op.x.cols, {op.x, op.d_out, op.d_x}}, [&]<class T, int N>() {
    launch(activate_backward_with_bias<T, N>, strips<N>(op.x.cols, parts), context, op, partials);
  });
  add_partials(partials, parts, op.d_bias, context);
}

}  // namespace

void run(const op::Activate& op, const Context& context) {
  with_packs({op.x.dtype, op.gated ? op.out.cols : op.out.size(), {op.x, op.out}},
             [&]<class T, int N>() { launch(activate<T, N>, threads_for(op.out.size() / N), context, op); });
}

int64_t workspace_bytes(const op::ActivateBackward& op) {
  return row_parts(op.x.rows) * op.d_bias.bytes();
}

void run(const op::ActivateBackward& op, const Context& context) {
  if (op.d_bias) return run_with_bias(op, context);
  const int64_t run = op.gated ? op.d_out.cols : op.d_out.size();
  with_packs({op.x.dtype, run, {op.x, op.d_out, op.d_x}}, [&]<class T, int N>() {
    launch(activate_backward<T, N>, threads_for(op.d_out.size() / N), context, op);
  });
}

}  // namespace dew::cuda
