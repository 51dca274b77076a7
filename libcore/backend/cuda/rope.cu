// A team of lanes takes a head. Each lane has one pack of the head's first half and the pack of the second
// half that it rotates with. Heads wider than a warp are cut into gridDim.y tiles.

#include <numeric>

#include "backend/cuda/kernels.h"
#include "backend/cuda/reductions.cuh"

namespace dew::cuda {
namespace {

constexpr int64_t kMaxGainParts = 1024;

/// The same `count` heads of every row, and how they are shared out. The first `dim` elements of each are
/// worked on. Under a norm of the projection, all the query heads count as one, and so do the key heads.
struct HeadRange {
  int64_t start = 0;  // the first head's column
  int64_t count = 0;
  int64_t stride = 0;
  int64_t dim = 0;
  int lanes = 1;

  /// An odd size is allowed where nothing is rotated.
  constexpr int half() const { return static_cast<int>(dim + 1) / 2; }
  constexpr int teams() const { return kBlockThreads / lanes; }
  /// Packs stay within half a head.
  int64_t packed_run() const { return dim % 2 == 0 ? std::gcd(dim / 2, stride) : 1; }
};

HeadRange whole_heads(const op::Heads& heads, int64_t first, int64_t count) {
  return {.start = first * heads.dim, .count = count, .stride = heads.dim, .dim = heads.dim};
}

/// What the norm of the queries covers, or that of the keys.
template <class RopeOp>
HeadRange normed_range(const RopeOp& op, bool keys) {
  const HeadRange range =
      whole_heads(op.heads, keys ? op.heads.query : 0, keys ? op.heads.kv : op.heads.query);
  if (!op.norms_projection) return range;
  return {.start = range.start, .count = 1, .stride = range.dim, .dim = range.count * range.dim};
}

template <int N>
dim3 tiled_grid(int64_t blocks, const HeadRange& range) {
  return {static_cast<unsigned>(blocks), static_cast<unsigned>(divide_up(range.half() / N, range.lanes))};
}

template <int N>
struct Pair {
  Floats<N> low;
  Floats<N> high;

  __device__ Pair operator*(const Pair& y) const { return {low * y.low, high * y.high}; }
  __device__ Pair operator*(float y) const { return {low * y, high * y}; }
  __device__ Pair operator+(const Pair& y) const { return {low + y.low, high + y.high}; }
  __device__ float sum() const { return (low + high).sum(); }

  /// `angles` holds cosines and sines. A `direction` of -1 rotates back.
  __device__ Pair rotated(const Pair& angles, float direction) const {
    const Floats<N> sine = angles.high * direction;
    return {low * angles.low - high * sine, high * angles.low + low * sine};
  }
};

/// Zeros past the end of the head.
template <int N, class T>
__device__ Pair<N> load_pair(const T* head, int col, const HeadRange& range) {
  const auto low = fetch_if<N>(col < range.half(), head, col);
  const auto high = fetch_if<N>(range.half() + col < range.dim, head, range.half() + col);
  return {low.unpack(), high.unpack()};
}

template <int N, class T>
__device__ void store_pair(T* head, int col, const HeadRange& range, const Pair<N>& pair) {
  if (col < range.half()) store(head + col, pair.low);
  if (range.half() + col < range.dim) store(head + range.half() + col, pair.high);
}

template <int N>
__device__ int own_col(const HeadRange& range) {
  return static_cast<int>((blockIdx.y * range.lanes + threadIdx.x % range.lanes) * N);
}

/// The mean over a head, given this lane's sum and `term(col)` for the other tiles'.
template <int N, class Term>
__device__ float head_mean(const HeadRange& range, float own, Term term) {
#pragma unroll 1
  for (int col = threadIdx.x % range.lanes * N; col < range.half(); col += range.lanes * N) {
    if (col != own_col<N>(range)) own += term(col);
  }
  return team_sum(own, range.lanes) / static_cast<float>(range.dim);
}

template <int N, class T>
__device__ float inverse_rms(const T* head, const Pair<N>& own, const HeadRange& range, float epsilon) {
  const auto squares = [&](int col) {
    const Pair<N> x = load_pair<N>(head, col, range);
    return (x * x).sum();
  };
  return rsqrtf(head_mean<N>(range, (own * own).sum(), squares) + epsilon);
}

/// A team's head. A team past the end repeats the last head, since its warp's shuffles need it.
struct Place {
  bool in_range;
  int64_t row;
  int64_t column;
  int64_t offset;
};

__device__ Place place_of(int64_t block, const HeadRange& range, Shape shape) {
  const int64_t wanted = block * range.teams() + threadIdx.x / range.lanes;
  const int64_t index = std::min(wanted, shape.rows * range.count - 1);
  const int64_t row = index / range.count;
  const int64_t column = range.start + (index - row * range.count) * range.stride;
  return {.in_range = index == wanted, .row = row, .column = column, .offset = row * shape.cols + column};
}

template <int N, class RopeOp>
__device__ Pair<N> angles_at(const RopeOp& op, int64_t row, int col, const HeadRange& range) {
  return load_pair<N>(op.angles.template as<float>() + op::angle_row(op, row) * range.dim, col, range);
}

template <class T, int N>
__global__ void rope(op::Rope op, HeadRange range, float direction) {
  const Place place = place_of(blockIdx.x, range, op.qkv.shape());
  const int col = own_col<N>(range);
  const bool is_value = place.column >= op.heads.value_offset(0);
  const T* head = op.qkv.as<T>() + place.offset;
  Pair<N> x = load_pair<N>(head, col, range);
  if (op.q_gain) {
    const float inverse = inverse_rms(head, x, range, op.epsilon);
    const float* gain = place.column < op.heads.key_offset(0) ? op.q_gain.as<float>() : op.k_gain.as<float>();
    if (!is_value) x = x * inverse * load_pair<N>(gain, col, range);
  }
  if (op.angles && !is_value) x = x.rotated(angles_at<N>(op, place.row, col, range), direction);
  if (place.in_range) store_pair(op.out.as<T>() + place.offset, col, range, x);
}

/// Sums the teams' pairs into `out`, a row of range.dim.
template <int N>
__device__ void sum_teams(const Pair<N>& own, const HeadRange& range, float* out) {
  auto* pairs = shared_memory<Pair<N>>();
  pairs[threadIdx.x] = own;
  __syncthreads();
  if (static_cast<int>(threadIdx.x) >= range.lanes) return;
  Pair<N> total = own;
  for (int team = 1; team < range.teams(); ++team) total = total + pairs[team * range.lanes + threadIdx.x];
  store_pair(out, own_col<N>(range), range, total);
}

/// For heads that share `gain`. The gain's gradient goes to row blockIdx.x of `d_gains`.
template <class T, int N>
__global__ void __launch_bounds__(kBlockThreads, 2)
    normed_rope_backward(op::RopeBackward op, HeadRange range, const float* gain, float* d_gains) {
  const int col = own_col<N>(range);
  Pair<N> d_gain{0, 0};
  for (int64_t block = blockIdx.x; block * range.teams() < op.qkv.rows * range.count; block += gridDim.x) {
    const Place place = place_of(block, range, op.qkv.shape());
    const T* head = op.qkv.as<T>() + place.offset;
    const auto d_normed_at = [&](int at) {
      const Pair<N> d_out = load_pair<N>(op.d_out.as<T>() + place.offset, at, range);
      return op.angles ? d_out.rotated(angles_at<N>(op, place.row, at, range), -1) : d_out;
    };
    const Pair<N> x = load_pair<N>(head, col, range);
    const Pair<N> d_normed = d_normed_at(col);
    const float inverse = inverse_rms(head, x, range, op.epsilon);
    if (place.in_range) d_gain = d_gain + d_normed * x * inverse;
    const Pair<N> d_unit = d_normed * load_pair<N>(gain, col, range);
    const float through_rms =
        inverse * head_mean<N>(range, (d_unit * x).sum(), [&](int at) {
          return (d_normed_at(at) * load_pair<N>(gain, at, range) * load_pair<N>(head, at, range)).sum();
        });
    const Pair<N> d_x = (d_unit + x * (-inverse * through_rms)) * inverse;
    if (place.in_range) store_pair(op.d_qkv.as<T>() + place.offset, col, range, d_x);
  }
  if (op.d_q_gain) sum_teams(d_gain, range, d_gains + int64_t{blockIdx.x} * range.dim);
}

void run_on(HeadRange range, const op::Rope& op, float direction, const Context& context) {
  with_packs({op.qkv.dtype, range.packed_run(), {op.qkv, op.angles, op.q_gain, op.k_gain, op.out}},
             [&]<class T, int N>() {
               range.lanes = team_for(range.half() / N);
               const dim3 grid = tiled_grid<N>(divide_up(op.qkv.rows * range.count, range.teams()), range);
               // Inside a template, nvcc 12.0 to 12.2 cannot pass a designated initialiser to a template.
               const LaunchShape shape{.grid = grid, .threads = kBlockThreads};
               launch(rope<T, N>, shape, context, op, range, direction);
             });
}

/// Applies `op` to the heads from `first` on.
void run_from(int64_t first, const op::Rope& op, float direction, const Context& context) {
  const op::Heads& heads = op.heads;
  const bool is_partial = op.angles && op.angles.cols < heads.dim;
  if (!is_partial && !op.norms_projection)
    return run_on(whole_heads(heads, first, heads.query + 2 * heads.kv - first), op, direction, context);
  run(op::Copy{.x = op.qkv, .out = op.out}, context);
  if (is_partial) {
    const HeadRange rotated{.count = heads.query + heads.kv, .stride = heads.dim, .dim = op.angles.cols};
    return run_on(rotated, op, direction, context);
  }
  for (const bool keys : {false, true}) run_on(normed_range(op, keys), op, direction, context);
}

void run_backward(const op::RopeBackward& op, bool keys, const Context& context) {
  auto* d_gains = reinterpret_cast<float*>(context.workspace);
  const Tensor& gain = keys ? op.k_gain : op.q_gain;
  const Tensor& d_gain = keys ? op.d_k_gain : op.d_q_gain;
  HeadRange range = normed_range(op, keys);
  with_packs({op.qkv.dtype, range.packed_run(), {op.qkv, op.angles, gain, op.d_out, op.d_qkv}},
             [&]<class T, int N>() {
               range.lanes = team_for(range.half() / N);
               const int64_t parts =
                   std::min(divide_up(op.qkv.rows * range.count, 4 * range.teams()), kMaxGainParts);
               const LaunchShape shape{.grid = tiled_grid<N>(parts, range),
                                       .threads = kBlockThreads,
                                       .shared_bytes = kBlockThreads * sizeof(Pair<N>)};
               launch(normed_rope_backward<T, N>, shape, context, op, range, gain.as<float>(), d_gains);
               if (d_gain) add_partials(d_gains, parts, d_gain, context);
             });
}

}  // namespace

void run(const op::Rope& op, const Context& context) {
  run_from(0, op, 1, context);
}

int64_t workspace_bytes(const op::RopeBackward& op) {
  return op.d_q_gain ? kMaxGainParts * op.d_q_gain.bytes() : 0;
}

void run(const op::RopeBackward& op, const Context& context) {
  // Without a norm, a head's gradient is only rotated back.
  const op::Rope plain{.qkv = op.d_out,
                       .positions = op.positions,
                       .angles = op.angles,
                       .bounds = op.bounds,
                       .out = op.d_qkv,
                       .heads = op.heads,
                       .short_length = op.short_length};
  run_from(op.q_gain ? op.heads.query + op.heads.kv : 0, plain, -1, context);
  if (!op.q_gain) return;
  for (const bool keys : {false, true}) run_backward(op, keys, context);
}

}  // namespace dew::cuda
