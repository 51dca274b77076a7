// The backward op sorts the rows by id and cuts them into chunks of equal length, so the work is even however
// common an id is. An id's rows in the chunk where it first appears are added to the table at once. Its rows
// in each later chunk are summed into that chunk's carry, and a second kernel adds the carries.

#include <utility>

#include "backend/cuda/kernels.h"
#include "backend/cuda/packs.cuh"

namespace dew::cuda {
namespace {

template <class Entry, class T, int N>
__global__ void gather(op::Gather op) {
  const int64_t index = thread_in_grid() * N;
  if (index >= op.out.size()) return;
  const int64_t width = op.out.cols;
  const int64_t row = index / width;
  const auto addend = fetch_if<N>(bool{op.addend}, op.addend.as<T>(), index);
  const Floats<N> entry = load<N>(op.table.as<Entry>() + (op.ids.as<int32_t>()[row] - row) * width + index);
  store(op.out.as<T>() + index, op.addend ? entry + addend.unpack() : entry);
}

constexpr int kMergedRuns = 8;
constexpr int kChunkRows = 32;

/// A row's id in the high half, and its index in the low half. No two are equal, so there is one sorted
/// order.
using Key = uint64_t;

__device__ Key key_of(int64_t id, int64_t row) {
  return static_cast<Key>(id) << 32 | static_cast<Key>(row);
}

__device__ int64_t id_of(Key key) {
  return static_cast<int64_t>(key >> 32);
}

__device__ int64_t row_of(Key key) {
  return static_cast<int64_t>(key & 0xffffffffU);
}

/// How many of `count` sorted keys are less than `key`.
__device__ int64_t count_below(const Key* keys, int64_t count, Key key) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = (low + count) / 2;
    if (keys[middle] < key) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

__global__ void make_keys(const int32_t* ids, int64_t rows, Key* keys) {
  const int64_t row = thread_in_grid();
  if (row < rows) keys[row] = key_of(ids[row], row);
}

/// Merges every kMergedRuns sorted runs of `length` keys: a key's place is how many of them are less.
__global__ void merge_runs(const Key* keys, int64_t rows, int64_t length, Key* merged) {
  const int64_t index = thread_in_grid();
  if (index >= rows) return;
  const Key key = keys[index];
  const int64_t first = index - index % (length * kMergedRuns);
  const int64_t end = std::min(rows, first + length * kMergedRuns);
  int64_t place = first;
  for (int64_t begin = first; begin < end; begin += length) {
    place += count_below(keys + begin, std::min(length, end - begin), key);
  }
  merged[place] = key;
}

/// `keys` and `spare` each have room for every row. Returns the one that holds the result.
const Key* sort_rows(const Tensor& ids, Key* keys, Key* spare, const Context& context) {
  launch(make_keys, threads_for(ids.rows), context, ids.as<int32_t>(), ids.rows, keys);
  for (int64_t length = 1; length < ids.rows; length *= kMergedRuns) {
    launch(merge_runs, threads_for(ids.rows), context, keys, ids.rows, length, spare);
    std::swap(keys, spare);
  }
  return keys;
}

/// The pack of columns, and the sorted rows from `begin` on, that one thread sums.
struct Slice {
  int64_t chunk;
  int64_t begin;
  int64_t col;
};

template <int N>
__device__ Slice own_slice(int64_t width) {
  const int64_t index = thread_in_grid() * N;
  const int64_t chunk = index / width;
  return {.chunk = chunk, .begin = chunk * kChunkRows, .col = index - chunk * width};
}

template <int N>
__device__ void add_to(float* entry, const Floats<N>& sum) {
  store(entry, load<N>(entry) + sum);
}

/// `carries` is f32 [chunks, width].
template <class T, int N>
__global__ void add_chunks(op::ScatterAdd op, const Key* keys, float* carries) {
  const int64_t width = op.x.cols;
  const auto [chunk, begin, col] = own_slice<N>(width);
  const int64_t end = std::min(op.x.rows, begin + kChunkRows);
  Floats<N> sum = 0;
  for (int64_t place = begin; place < end; ++place) {
    const int64_t id = id_of(keys[place]);
    sum += load<N>(op.x.as<T>() + row_of(keys[place]) * width + col);
    if (place + 1 < end && id_of(keys[place + 1]) == id) continue;
    if (chunk > 0 && id_of(keys[begin - 1]) == id) {
      store(carries + chunk * width + col, sum);
    } else {
      add_to(op.table.as<float>() + id * width + col, sum);
    }
    sum = 0;
  }
}

/// The first chunk that carries an id adds up all of that id's carries.
template <int N>
__global__ void add_carries(op::ScatterAdd op, const Key* keys, const float* carries) {
  const int64_t width = op.x.cols;
  const auto [chunk, begin, col] = own_slice<N>(width);
  if (chunk == 0 || begin >= op.x.rows) return;
  const int64_t id = id_of(keys[begin]);
  if (id_of(keys[begin - 1]) != id) return;
  if (chunk > 1 && id_of(keys[begin - kChunkRows - 1]) == id) return;
  const int64_t end = divide_up(count_below(keys, op.x.rows, key_of(id + 1, 0)), kChunkRows);
  Floats<N> sum = 0;
#pragma unroll 8
  for (int64_t next = chunk; next < end; ++next) sum += load<N>(carries + next * width + col);
  add_to(op.table.as<float>() + id * width + col, sum);
}

int64_t key_bytes(const op::ScatterAdd& op) {
  return round_up(op.x.rows * size_of(DType::u64), kPackBytes);
}

}  // namespace

void run(const op::Gather& op, const Context& context) {
  if (op.packed) return unpack(op, context);
  with_packs({op.out.dtype, op.out.cols, {op.table, op.addend, op.out}}, [&]<class T, int N>() {
    launch(op.table.dtype == DType::f32 ? &gather<float, T, N> : &gather<T, T, N>,
           threads_for(op.out.size() / N), context, op);
  });
}

int64_t workspace_bytes(const op::ScatterAdd& op) {
  return 2 * key_bytes(op) + divide_up(op.x.rows, kChunkRows) * op.x.cols * size_of(DType::f32);
}

void run(const op::ScatterAdd& op, const Context& context) {
  const Key* keys = sort_rows(op.ids, reinterpret_cast<Key*>(context.workspace),
                              reinterpret_cast<Key*>(context.workspace + key_bytes(op)), context);
  auto* carries = reinterpret_cast<float*>(context.workspace + 2 * key_bytes(op));
  with_packs({op.x.dtype, op.x.cols, {op.x, op.table}}, [&]<class T, int N>() {
    const LaunchShape slices = threads_for(divide_up(op.x.rows, kChunkRows) * op.x.cols / N);
    launch(add_chunks<T, N>, slices, context, op, keys, carries);
    launch(add_carries<N>, slices, context, op, keys, carries);
  });
}

}  // namespace dew::cuda
