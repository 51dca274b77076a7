// A row stays in registers between its statistics and its result, so global memory is read once. Only the
// part of a very wide row that does not fit is read again, from the cache.

#include "backend/cuda/kernels.h"
#include "backend/cuda/reductions.cuh"

namespace dew::cuda {
namespace {

constexpr int kHeldPacks = 4;  // for each thread of the forward op
constexpr int kMaxRowThreads = 512;
constexpr int kNarrowRows = 4;  // in a block, where a warp holds a whole row

/// One thread's packs of x + residual, rounded as they are stored.
template <class T, int N>
class RowSlice {
 public:
  __device__ RowSlice(const op::Norm& op, int64_t row, int threads)
      : x_(op.x.as<T>() + row * op.x.cols),
        residual_(op.residual ? op.residual.as<T>() + row * op.x.cols : nullptr),
        width_(static_cast<int>(op.x.cols)),
        first_(static_cast<int>(threadIdx.x) % threads * N),
        stride_(threads * N) {
    Packed<T, N> residuals[kHeldPacks];
#pragma unroll
    for (int k = 0; k < kHeldPacks; ++k) {
      held_[k] = fetch_if<N>(col(k) < width_, x_, col(k));
      residuals[k] = fetch_if<N>(residual_ && col(k) < width_, residual_, col(k));
    }
#pragma unroll
    for (int k = 0; k < kHeldPacks; ++k) held_[k] = add(held_[k], residuals[k]);
  }

  /// Calls `visit(col, values)` for each pack.
  template <class Visit>
  __device__ void each(Visit visit) const {
#pragma unroll
    for (int k = 0; k < kHeldPacks; ++k) {
      if (col(k) < width_) visit(col(k), held_[k].unpack());
    }
#pragma unroll 1
    for (int at = col(kHeldPacks); at < width_; at += stride_) {
      visit(at, add(fetch<N>(x_ + at), fetch_if<N>(residual_ != nullptr, residual_, at)).unpack());
    }
  }

 private:
  __device__ int col(int k) const {
    return first_ + k * stride_;
  }
  __device__ static Packed<T, N> add(const Packed<T, N>& x, const Packed<T, N>& y) {
    return Packed<T, N>::of(x.unpack() + y.unpack());
  }

  const T* x_;
  const T* residual_;
  int width_;
  int first_;
  int stride_;
  Packed<T, N> held_[kHeldPacks];
};

/// A row belongs to `threads` threads: a warp, or the whole block.
template <class T, int N>
__global__ void __launch_bounds__(kMaxRowThreads, 1) norm(op::Norm op, int threads) {
  const int64_t row = thread_in_grid() / threads;
  if (row >= op.x.rows) return;
  const RowSlice<T, N> slice(op, row, threads);
  const auto mean_of = [&](auto term) {
    float sum = 0;
    slice.each([&](int /*col*/, const Floats<N>& x) { sum += term(x).sum(); });
    return (threads == kWarpThreads ? warp_sum(sum) : block_sum(sum)) / static_cast<float>(op.x.cols);
  };
  const float mean = op.kind == op::NormKind::layer ? mean_of([](const Floats<N>& x) { return x; }) : 0;
  const float inverse =
      op.kind == op::NormKind::none
          ? 1
          : rsqrtf(mean_of([&](const Floats<N>& x) { return (x - mean) * (x - mean); }) + op.epsilon);
  slice.each([&](int col, const Floats<N>& x) {
    const Floats<N> gain = load<N>(op.gain.as<float>() + col);
    const Floats<N> shift = fetch_if<N>(bool{op.shift}, op.shift.as<float>(), col).unpack();
    if (op.sum) store(op.sum.as<T>() + row * op.x.cols + col, x);
    store(op.out.as<T>() + row * op.x.cols + col, (x - mean) * inverse * gain + shift);
  });
  if (threadIdx.x % threads == 0) {
    op.stats.as<float>()[2 * row] = mean;
    op.stats.as<float>()[2 * row + 1] = inverse;
  }
}

/// What a pack adds to its row's sums of d_normed and of d_normed * normed, where `normed` is x before the
/// gain.
template <int N>
__device__ Floats<2> row_terms(const Floats<N>& normed, const Floats<N>& d_normed) {
  Floats<2> terms;
  terms[0] = d_normed.sum();
  terms[1] = (d_normed * normed).sum();
  return terms;
}

/// A block takes every gridDim.x-th row. Each thread keeps to one pack of columns, and sums the parameters'
/// gradients there into row blockIdx.x of `d_gains`, `d_shifts` and `d_biases`. Rows wider than a block are
/// cut into gridDim.y tiles.
template <class T, int N>
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    norm_backward(op::NormBackward op, float* d_gains, float* d_shifts, float* d_biases) {
  const auto width = static_cast<int>(op.x.cols);
  const auto col = static_cast<int>((blockIdx.y * blockDim.x + threadIdx.x) * N);
  const bool inside = col < width;
  const float inverse_width = 1 / static_cast<float>(width);
  Floats<N> d_gain = 0;
  Floats<N> d_shift = 0;
  Floats<N> d_bias = 0;
  for (int64_t row = blockIdx.x; row < op.x.rows; row += gridDim.x) {
    const int64_t start = row * width;
    const float mean = op.stats.as<float>()[2 * row];
    const float inverse = op.stats.as<float>()[2 * row + 1];
    Floats<2> sums = 0;
#pragma unroll 1
    for (int other = threadIdx.x * N; other < width; other += blockDim.x * N) {
      if (other == col) continue;
      sums += row_terms((load<N>(op.x.as<T>() + start + other) - mean) * inverse,
                        load<N>(op.d_out.as<T>() + start + other) * load<N>(op.gain.as<float>() + other));
    }
    const auto x = fetch_if<N>(inside, op.x.as<T>(), start + col);
    const auto d_out = fetch_if<N>(inside, op.d_out.as<T>(), start + col);
    const auto d_sum = fetch_if<N>(inside && op.d_sum, op.d_sum.as<T>(), start + col);
    const Floats<N> d_normed = d_out.unpack() * fetch_if<N>(inside, op.gain.as<float>(), col).unpack();
    const Floats<N> normed = (x.unpack() - mean) * inverse;
    d_gain += d_out.unpack() * normed;
    d_shift += d_out.unpack();
    const Floats<2> means = block_sums(sums + row_terms(normed, d_normed)) * inverse_width;
    const Floats<N> d_centred = d_normed - (op.kind == op::NormKind::layer ? means[0] : 0) -
                                normed * (op.kind == op::NormKind::none ? 0 : means[1]);
    const auto d_x = Packed<T, N>::of(d_centred * inverse + d_sum.unpack());
    if (inside) store(op.d_x.as<T>() + start + col, d_x);
    d_bias += d_x.unpack();
  }
  if (inside && op.d_gain) store(d_gains + int64_t{blockIdx.x} * width + col, d_gain);
  if (inside && op.d_shift) store(d_shifts + int64_t{blockIdx.x} * width + col, d_shift);
  if (inside && op.d_bias) store(d_biases + int64_t{blockIdx.x} * width + col, d_bias);
}

/// How many blocks share the rows: enough to keep the memory busy, and few enough to be resident at once.
int64_t backward_parts(Shape shape) {
  constexpr int64_t kElementsInFlight = 768 << 10;
  constexpr int64_t kMinRows = 8;
  const int64_t enough = std::clamp<int64_t>(kElementsInFlight / shape.cols, 128, 2048);
  return std::clamp<int64_t>(divide_up(shape.rows, kMinRows), 1, enough);
}

}  // namespace

void run(const op::Norm& op, const Context& context) {
  with_packs({op.x.dtype, op.x.cols, {op.x, op.residual, op.gain, op.shift, op.sum, op.out}},
             [&]<class T, int N>() {
               const unsigned threads = warps_for(divide_up(op.x.cols, N * kHeldPacks), kMaxRowThreads);
               const unsigned rows = threads == kWarpThreads ? kNarrowRows : 1;
               const LaunchShape shape{.grid = dim3(divide_up(op.x.rows, rows)),
                                       .threads = threads * rows,
                                       .shared_bytes = reduction_bytes()};
               launch(norm<T, N>, shape, context, op, threads);
             });
}

int64_t workspace_bytes(const op::NormBackward& op) {
  return 3 * backward_parts(op.x.shape()) * op.gain.bytes();
}

void run(const op::NormBackward& op, const Context& context) {
  const int64_t parts = backward_parts(op.x.shape());
  auto* d_gains = reinterpret_cast<float*>(context.workspace);  // [parts, width]
  float* d_shifts = d_gains + parts * op.x.cols;
  float* d_biases = d_shifts + parts * op.x.cols;
  with_packs({op.x.dtype, op.x.cols, {op.x, op.gain, op.d_out, op.d_sum, op.d_x}}, [&]<class T, int N>() {
    const unsigned threads = warps_for(op.x.cols / N, kMaxBlockThreads);
    const LaunchShape shape{.grid = dim3(parts, divide_up(op.x.cols / N, threads)),
                            .threads = threads,
                            .shared_bytes = reduction_bytes(2)};
    launch(norm_backward<T, N>, shape, context, op, d_gains, d_shifts, d_biases);
  });
  if (op.d_gain) add_partials(d_gains, parts, op.d_gain, context);
  if (op.d_shift) add_partials(d_shifts, parts, op.d_shift, context);
  if (op.d_bias) add_partials(d_biases, parts, op.d_bias, context);
}

}  // namespace dew::cuda
