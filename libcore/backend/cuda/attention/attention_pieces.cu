#include <cmath>

#include "backend/cuda/attention/attention_pieces.h"
#include "backend/cuda/attention/soft_cap.cuh"
#include "backend/cuda/launch.cuh"
#include "base/arithmetic.h"

// In every kernel here, a warp has one packed head.
namespace dew::cuda::general {
namespace {

constexpr int kLanes = 32;
constexpr int kWarps = 4;
constexpr unsigned kAllLanes = 0xffffffffU;

LaunchShape warp_per_head(const Piece& piece, int64_t heads_per_unit) {
  const int64_t heads = piece.units * piece.positions * heads_per_unit;
  return {.grid = static_cast<unsigned>(divide_up(heads, kWarps)), .threads = kWarps * kLanes};
}

/// The calling warp's head.
struct Place {
  __device__ Place(const Piece& piece, int64_t heads_per_unit)
      : lane(static_cast<int>(threadIdx.x % kLanes)),
        packed(int64_t{blockIdx.x} * kWarps + threadIdx.x / kLanes),
        exists(packed < piece.units * piece.positions * heads_per_unit) {
    const int64_t token = packed / heads_per_unit;
    const int64_t unit = piece.first_unit + token / piece.positions;
    position = piece.first_position + token % piece.positions;
    row = unit / piece.heads.kv * piece.length + position;
    head = unit % piece.heads.kv * heads_per_unit + packed % heads_per_unit;
  }

  template <class T>
  __device__ T* in(const HeadColumns& columns, int64_t dim) const {
    return columns.tensor.as<T>() + row * columns.tensor.cols + columns.first_column + head * dim;
  }

  int lane;
  int64_t packed;
  bool exists;
  int64_t position, row, head;
};

/// The keys that a query sees, counted from the first column of its scores.
struct Visible {
  template <class AttentionOp>
  __device__ Visible(const AttentionOp& op, const Place& place, const Scores& scores)
      : first(op::window_first(place.position, op.window)),
        end(op.causal ? place.position + 1 : op::window_end(place.position, op.window, op.length)) {
    if (op.bounds) {
      const int32_t* pair = op.bounds.template as<int32_t>() + 2 * place.row;
      if (pair[0] > first) first = pair[0];
      if (pair[1] < end) end = pair[1];
    }
    first -= scores.first_key;
    end -= scores.first_key;
  }

  __device__ bool has(int64_t key) const { return key >= first && key < end; }

  int64_t first;
  int64_t end;
};

__device__ float sum_over_lanes(float value) {
  for (int step = kLanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

__device__ float max_over_lanes(float value) {
  for (int step = kLanes / 2; step > 0; step /= 2)
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}

template <class T>
__global__ void pack_kernel(Piece piece, HeadColumns from, void* packed) {
  const Place place(piece, from.heads_per_unit);
  if (!place.exists) return;
  const int64_t dim = piece.heads.dim;
  const T* source = place.in<T>(from, dim);
  T* target = static_cast<T*>(packed) + place.packed * dim;
  for (int64_t index = place.lane; index < dim; index += kLanes) target[index] = source[index];
}

template <class T>
__global__ void unpack_kernel(Piece piece, const float* packed, HeadColumns to) {
  const Place place(piece, to.heads_per_unit);
  if (!place.exists) return;
  const int64_t dim = piece.heads.dim;
  const float* source = packed + place.packed * dim;
  T* target = place.in<T>(to, dim);
  for (int64_t index = place.lane; index < dim; index += kLanes)
    target[index] = static_cast<T>(source[index]);
}

template <class T>
__global__ void softmax_kernel(op::Attention op, Piece piece, Scores all) {
  const Place place(piece, op.heads.group());
  if (!place.exists) return;
  const Visible visible(op, place, all);
  const auto score = [&](int64_t key) {
    return soft_cap(all.scores[place.packed * all.row_stride + key], op.scoring.cap);
  };
  T* weights = static_cast<T*>(all.weights) + place.packed * all.row_stride;

  float largest = -INFINITY;
  for (int64_t key = visible.first + place.lane; key < visible.end; key += kLanes)
    largest = fmaxf(largest, score(key));
  largest = max_over_lanes(largest);
  float total = 0;
  for (int64_t key = visible.first + place.lane; key < visible.end; key += kLanes)
    total += expf(score(key) - largest);
  total = sum_over_lanes(total);

  for (int64_t key = place.lane; key < all.keys; key += kLanes)
    weights[key] = static_cast<T>(visible.has(key) ? expf(score(key) - largest) / total : 0.0F);
  if (place.lane == 0) {
    op.log_sum.as<float>()[place.row * op.heads.query + place.head] =
        visible.first < visible.end ? largest + logf(total) : 0;
  }
}

template <class T>
__global__ void softmax_backward_kernel(op::AttentionBackward op, Piece piece, Scores all) {
  const Place place(piece, op.heads.group());
  if (!place.exists) return;
  const Visible visible(op, place, all);
  const float log_sum = op.log_sum.as<float>()[place.row * op.heads.query + place.head];

  // The weighted mean of d_weights is the dot product of out and d_out.
  const T* out = place.in<T>({.tensor = op.out}, op.heads.dim);
  const T* d_out = place.in<T>({.tensor = op.d_out}, op.heads.dim);
  float mean = 0;
  for (int64_t index = place.lane; index < op.heads.dim; index += kLanes)
    mean += static_cast<float>(out[index]) * static_cast<float>(d_out[index]);
  mean = sum_over_lanes(mean);

  for (int64_t key = place.lane; key < all.keys; key += kLanes) {
    const int64_t index = place.packed * all.row_stride + key;
    const float score = soft_cap(all.scores[index], op.scoring.cap);
    const float tangent = op.scoring.cap > 0 ? score / op.scoring.cap : 0;
    const float weight = visible.has(key) ? expf(score - log_sum) : 0;
    const float d_score =
        visible.has(key) ? weight * (all.d_weights[index] - mean) * (1 - tangent * tangent) : 0;
    static_cast<T*>(all.weights)[index] = static_cast<T>(weight);
    static_cast<T*>(all.d_scores)[index] = static_cast<T>(d_score);
  }
}

}  // namespace

void pack(const Piece& piece, const HeadColumns& from, void* packed, const Context& context) {
  launch(from.tensor.dtype == DType::f32 ? pack_kernel<float> : pack_kernel<__nv_bfloat16>,
         warp_per_head(piece, from.heads_per_unit), context, piece, from, packed);
}

void unpack(const Piece& piece, const float* packed, const HeadColumns& to, const Context& context) {
  launch(to.tensor.dtype == DType::f32 ? unpack_kernel<float> : unpack_kernel<__nv_bfloat16>,
         warp_per_head(piece, to.heads_per_unit), context, piece, packed, to);
}

void softmax(const op::Attention& op, const Piece& piece, const Scores& scores, const Context& context) {
  launch(op.qkv.dtype == DType::f32 ? softmax_kernel<float> : softmax_kernel<__nv_bfloat16>,
         warp_per_head(piece, op.heads.group()), context, op, piece, scores);
}

void softmax(const op::AttentionBackward& op, const Piece& piece, const Scores& scores,
             const Context& context) {
  launch(op.qkv.dtype == DType::f32 ? softmax_backward_kernel<float> : softmax_backward_kernel<__nv_bfloat16>,
         warp_per_head(piece, op.heads.group()), context, op, piece, scores);
}

}  // namespace dew::cuda::general
