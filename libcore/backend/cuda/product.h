#pragma once

#include <functional>

#include "backend/cuda/runtime/gpu.h"
#include "backend/cuda/runtime/handle.h"
#include "backend/cuda/runtime/stream.h"
#include "backend/cuda/runtime/task.h"

struct cublasLtContext;  // NOLINT(readability-identifier-naming): cuBLASLt's own name

namespace dew::cuda {

/// Row-major matrices on the device, as they are stored. Strides count elements.
struct Matrices {
  void* data = nullptr;
  DType dtype = DType::f32;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t row_stride = cols;
  int64_t batch_stride = rows * row_stride;
  bool transpose = false;  // whether a product takes their transposes

  Matrices transposed() const {
    Matrices result = *this;
    result.transpose = !transpose;
    return result;
  }
};

/// out = activation(alpha a b + beta addend + bias), summed in f32. The addend and the pre-activation are
/// stored like `out`.
struct Product {
  Matrices a, b, out;
  int64_t batch = 1;
  float alpha = 1;
  float beta = 1;
  const void* addend = nullptr;
  const void* bias = nullptr;
  op::Activation activation = op::Activation::none;  // none, gelu or relu
  void* pre_activation = nullptr;                    // only with gelu
};

/// Prepares GEMMs on cuBLASLt. It must outlive their tasks, which share its workspace.
class Multiplier {
 public:
  Multiplier(const Stream& stream, int compute_capability);

  /// Cards before Hopper get dew's own kernel for GELU.
  bool fuses_gelu() const { return compute_capability_ >= kHopper; }

  Task prepare(const Product& product) const;
  /// For a product with an epilogue. Gives the task of `unfused` where the library has no algorithm for it.
  /// The library may also refuse its own choice when that first runs, and the task then changes over.
  Task prepare_or(const Product& product, std::function<Task()> unfused) const;

 private:
  /// Queues the product, unless the library refuses it.
  using Attempt = std::function<bool(const Context&)>;
  /// Empty if the library has no algorithm.
  Attempt choose_algorithm(const Product& product) const;

  int compute_capability_;
  Owned<cublasLtContext*> handle_;
  Buffer workspace_;
};

}  // namespace dew::cuda
