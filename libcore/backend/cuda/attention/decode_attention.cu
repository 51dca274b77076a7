// A block takes one query head of one row. Its teams of lanes share out the keys, each with a softmax of its
// own, and these are merged at the end. With too few heads to fill the GPU, each context is also split among
// gridDim.y blocks, and a second kernel merges those (flash decoding). Heads wider than a warp are cut into
// gridDim.z tiles.

#include "backend/cuda/attention/soft_cap.cuh"
#include "backend/cuda/kernels.h"
#include "backend/cuda/reductions.cuh"

namespace dew::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kKeysInFlight = 4;  // for each team
constexpr int64_t kEnoughBlocks = 1024;
constexpr int64_t kMaxSplits = 64;
constexpr int64_t kMinSplitKeys = 128;

/// One column of attention over some of the keys, before the division.
struct Partial {
  float maximum;  // the largest score
  float sum;      // of exp(score - maximum)
  float value;    // the sum of exp(score - maximum) * value
};

__device__ Partial merge(const Partial* partials, int count, int stride) {
  Partial merged{.maximum = kLowest, .sum = 0, .value = 0};
  for (int part = 0; part < count; ++part)
    merged.maximum = fmaxf(merged.maximum, partials[part * stride].maximum);
  for (int part = 0; part < count; ++part) {
    const Partial next = partials[part * stride];
    const float factor = __expf(next.maximum - merged.maximum);
    merged.sum += next.sum * factor;
    merged.value += next.value * factor;
  }
  return merged;
}

template <class T, class Cached, int N>
__global__ void store_in_cache(op::DecodeAttention op) {
  const int64_t dim = op.heads.dim;
  const int64_t index = thread_in_grid() * N;  // into [rows, kv heads, dim]
  const int64_t row = index / (op.heads.kv * dim);
  if (row >= op.qkv.rows) return;
  const int64_t head = index / dim % op.heads.kv;
  const int64_t slot =
      head * op.slots() + op.starts.as<int32_t>()[row] + op.slot_of(op.positions.as<int32_t>()[row]);
  const T* qkv = op.qkv.as<T>() + row * op.qkv.cols + index % dim;
  const auto key = load<N>(qkv + op.heads.key_offset(head));
  const auto value = load<N>(qkv + op.heads.value_offset(head));
  store(op.keys.as<Cached>() + slot * dim + index % dim, key);
  store(op.values.as<Cached>() + slot * dim + index % dim, value);
}

/// A block's query, and the keys and values that fall to it.
template <class T, class Cached>
struct Span {
  const T* query;
  const Cached* keys;  // of the whole sequence
  const Cached* values;
  int64_t first;  // slot
  int64_t count;
  int64_t ring;
  int dim;

  __device__ int64_t offset_of(int64_t key) const {
    return (first + key - (ring > 0 && first + key >= ring ? ring : 0)) * dim;
  }
};

template <class T, class Cached>
__device__ Span<T, Cached> own_span(const op::DecodeAttention& op) {
  const int64_t row = blockIdx.x / op.heads.query;
  const int64_t head = blockIdx.x % op.heads.query;
  const int64_t position = op.positions.as<int32_t>()[row];
  const int64_t skipped = op::window_first(position, op.window);
  const int64_t seen = position + 1 - skipped;
  const int64_t length = round_up(divide_up(seen, gridDim.y), kMinSplitKeys);
  const int64_t begin = std::min(seen, blockIdx.y * length);
  const int64_t slot = head / op.heads.group() * op.slots() + op.starts.as<int32_t>()[row];
  return {.query = op.qkv.as<T>() + row * op.qkv.cols + head * op.heads.dim,
          .keys = op.keys.as<Cached>() + slot * op.heads.dim,
          .values = op.values.as<Cached>() + slot * op.heads.dim,
          .first = op.slot_of(skipped + begin),
          .count = std::min(length, seen - begin),
          .ring = op.ring,
          .dim = static_cast<int>(op.heads.dim)};
}

/// Attends to this team's keys, and leaves the N columns of this lane in `out`.
template <int N, class T, class Cached>
__device__ void attend_in_team(const Span<T, Cached>& span, op::Scoring scoring, int lanes, Partial* out) {
  const int teams = kThreads / lanes;
  const auto first_col = static_cast<int>(threadIdx.x) % lanes * N;
  const int col = static_cast<int>(blockIdx.z) * lanes * N + first_col;
  const Floats<N> query = fetch_if<N>(col < span.dim, span.query, col).unpack();
  float maximum = kLowest;
  float sum = 0;
  Floats<N> mixed = 0;
  for (int64_t first = 0; first < span.count; first += teams * kKeysInFlight) {
    const auto key_at = [&](int k) { return first + k * teams + threadIdx.x / lanes; };
    Packed<Cached, N> keys[kKeysInFlight];
    Packed<Cached, N> values[kKeysInFlight];
#pragma unroll
    for (int k = 0; k < kKeysInFlight; ++k) {
      const bool inside = key_at(k) < span.count && col < span.dim;
      keys[k] = fetch_if<N>(inside, span.keys, span.offset_of(key_at(k)) + col);
      values[k] = fetch_if<N>(inside, span.values, span.offset_of(key_at(k)) + col);
    }
#pragma unroll
    for (int k = 0; k < kKeysInFlight; ++k) {
      const bool seen = key_at(k) < span.count;
      float dot = (query * keys[k].unpack()).sum();
#pragma unroll 1
      for (int other = first_col; gridDim.z > 1 && seen && other < span.dim; other += lanes * N) {
        if (other == col) continue;
        dot += (load<N>(span.query + other) * load<N>(span.keys + span.offset_of(key_at(k)) + other)).sum();
      }
      dot = team_sum(dot, lanes);
      const float score = seen ? soft_cap(dot * scoring.scale, scoring.cap) : -INFINITY;
      const float next = fmaxf(maximum, score);
      const float kept = __expf(maximum - next);
      const float weight = __expf(score - next);
      sum = sum * kept + weight;
      mixed = mixed * kept + values[k].unpack() * weight;
      maximum = next;
    }
  }
  for (int i = 0; i < N; ++i) out[i] = {.maximum = maximum, .sum = sum, .value = mixed[i]};
}

/// `splits` is [rows * query heads, gridDim.y, dim], and unused where gridDim.y is 1.
template <class T, class Cached, int N>
__global__ void __launch_bounds__(kThreads, 4) attend(op::DecodeAttention op, int lanes, Partial* splits) {
  const int tile = lanes * N;
  auto* of_teams = shared_memory<Partial>();  // [teams, tile]
  attend_in_team<N>(own_span<T, Cached>(op), op.scoring, lanes, of_teams + threadIdx.x * N);
  __syncthreads();
  for (int at = threadIdx.x; at < tile && blockIdx.z * tile + at < op.heads.dim; at += kThreads) {
    const Partial merged = merge(of_teams + at, kThreads / lanes, tile);
    const int64_t index =
        (int64_t{blockIdx.x} * gridDim.y + blockIdx.y) * op.heads.dim + blockIdx.z * tile + at;
    if (gridDim.y == 1) {
      store(op.out.as<T>() + index, Floats<1>(merged.value / merged.sum));
    } else {
      splits[index] = merged;
    }
  }
}

template <class T>
__global__ void merge_splits(Tensor out, const Partial* splits, int count, int dim) {
  const int64_t index = thread_in_grid();
  if (index >= out.size()) return;
  const Partial merged = merge(splits + index / dim * count * dim + index % dim, count, dim);
  store(out.as<T>() + index, Floats<1>(merged.value / merged.sum));
}

}  // namespace

int64_t workspace_bytes(const op::DecodeAttention& op) {
  return kEnoughBlocks * op.heads.dim * static_cast<int64_t>(sizeof(Partial));
}

void run(const op::DecodeAttention& op, const Context& context) {
  op::DecodeAttention scaled = op;
  scaled.scoring.scale = op.scoring.scale_for(op.heads);
  const int64_t dim = op.heads.dim;
  const int64_t queries = op.qkv.rows * op.heads.query;
  const int64_t max_keys = op.window > 0 ? std::min(op.window, op.slots()) : op.slots();
  const int64_t count = std::clamp<int64_t>(
      std::min(kEnoughBlocks / queries, divide_up(max_keys, kMinSplitKeys)), 1, kMaxSplits);
  auto* splits = reinterpret_cast<Partial*>(context.workspace);
  with_packs({op.qkv.dtype, dim, {op.qkv, op.keys, op.values}}, [&]<class T, int N>() {
    const bool is_bf16 = op.keys.dtype == DType::bf16;
    launch(is_bf16 ? &store_in_cache<T, __nv_bfloat16, N> : &store_in_cache<T, T, N>,
           threads_for(op.qkv.rows * op.heads.kv * dim / N), context, op);
    const int lanes = team_for(dim / N);
    const LaunchShape shape{.grid = dim3(queries, count, divide_up(dim / N, lanes)),
                            .threads = kThreads,
                            .shared_bytes = sizeof(Partial) * kThreads * N};
    launch(is_bf16 ? &attend<T, __nv_bfloat16, N> : &attend<T, T, N>, shape, context, scaled, lanes, splits);
    if (count > 1) launch(merge_splits<T>, threads_for(op.out.size()), context, op.out, splits, count, dim);
  });
}

}  // namespace dew::cuda
