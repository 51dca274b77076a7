#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/tensor.h"
#include "base/arithmetic.h"
#include "base/function_ref.h"

// How kernels share their work between threads.
namespace dew::cpu {

struct Units;

/// What a running op may use.
struct Context {
  std::byte* workspace = nullptr;  // shared by the threads
  float* scratch = nullptr;        // `scratch_floats` for each thread
  int64_t scratch_floats = 0;
  const Units* units = nullptr;

  float* thread_scratch() const;
};

/// Rows that are `stride` elements apart.
template <class T>
struct Rows {
  T* data = nullptr;
  int64_t stride = 0;

  explicit operator bool() const { return data != nullptr; }
  // NOLINTNEXTLINE(google-explicit-constructor): converts as a pointer does
  operator Rows<const T>() const { return {data, stride}; }

  /// Absent rows give null.
  T* operator[](int64_t row) const { return from(row, 0).data; }
  Rows from(int64_t row, int64_t col) const { return {data ? data + row * stride + col : nullptr, stride}; }
};

template <class T = float>
Rows<T> rows_of(const Tensor& tensor) {
  return {tensor ? tensor.as<T>() : nullptr, tensor.cols};
}

/// Hands out parts of a thread's scratch memory. Given none, it only counts them.
class ScratchParts {
 public:
  explicit ScratchParts(float* scratch) : scratch_(scratch) {}

  template <class T = float>
  Rows<T> take(int64_t rows, int64_t cols) {
    constexpr int64_t kLineBytes = 64;
    const Rows<T> part{reinterpret_cast<T*>(Rows<float>{scratch_, 1}[floats_]), cols};
    floats_ += round_up(rows * cols * int64_t{sizeof(T)}, kLineBytes) / int64_t{sizeof(float)};
    return part;
  }

  int64_t floats() const { return floats_; }

 private:
  float* scratch_;
  int64_t floats_ = 0;
};

/// Calls `body<T>()` with the type of a tensor's elements, float or Bf16.
template <class Body>
void with_element_type(const Tensor& tensor, const Body& body) {
  tensor.dtype == DType::bf16 ? body.template operator()<Bf16>() : body.template operator()<float>();
}

/// A few microseconds of a pass over memory: less is not worth handing to another thread.
constexpr int64_t kTaskElements = 16384;

/// Like parallel_for, with denormal numbers taken as zero on every thread.
void for_tasks(int64_t count, FunctionRef<void(int64_t)> body);

/// Calls `body(begin, end)` on blocks of rows that make a task each.
void for_rows(Shape shape, FunctionRef<void(int64_t, int64_t)> body);

/// Calls `body(begin, end)` on blocks of elements that make a task each.
inline void for_elements(int64_t count, FunctionRef<void(int64_t, int64_t)> body) {
  for_rows({count, 1}, body);
}

/// Splits a sum over rows into chunks. The shape alone decides them, so the order of additions never changes.
class Chunks {
 public:
  static constexpr int64_t kMaxCount = 64;

  explicit Chunks(Shape shape)
      : rows_(shape.rows),
        size_(std::max(divide_up(shape.rows, kMaxCount), divide_up(kTaskElements, shape.cols))) {}

  int64_t count() const { return divide_up(rows_, size_); }
  int64_t begin(int64_t chunk) const { return chunk * size_; }
  int64_t end(int64_t chunk) const { return std::min(rows_, (chunk + 1) * size_); }

 private:
  int64_t rows_;
  int64_t size_;
};

}  // namespace dew::cpu
