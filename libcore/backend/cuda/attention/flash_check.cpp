#include "backend/cuda/attention/flash_check.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/random.h"

namespace dew::cuda {
namespace {

/// More than one tile, and not a whole number of them.
constexpr int64_t kLength = 150;
constexpr int32_t kSecondDocument = 37;
constexpr int64_t kWindow = 70;
/// Rounding to bf16 moves a head by well under 1% of its norm, and a misplaced element by far more.
constexpr double kTolerance = 0.03;

/// Tensors that last as long as the check.
class Tensors {
 public:
  explicit Tensors(Stream& stream) : stream_(stream) {}

  Tensor zeros(DType dtype, int64_t cols) {
    Tensor tensor{.dtype = dtype, .rows = kLength, .cols = cols};
    tensor.data = buffers_.emplace_back(stream_.allocate(tensor.bytes())).get();
    return tensor;
  }

  Tensor random(int64_t cols, uint64_t seed) {
    std::vector<uint16_t> values(kLength * cols);
    for (size_t index = 0; index < values.size(); ++index)
      values[index] = to_bf16(Random(seed).normal(index));
    return filled(zeros(DType::bf16, cols), values);
  }

  Tensor two_documents() {
    std::vector<int32_t> bounds;
    for (int32_t row = 0; row < kLength; ++row) {
      bounds.push_back(row < kSecondDocument ? 0 : kSecondDocument);
      bounds.push_back(row < kSecondDocument ? kSecondDocument : int32_t{kLength});
    }
    return filled(zeros(DType::i32, 2), bounds);
  }

  std::vector<float> read(const Tensor& tensor) const {
    if (tensor.dtype == DType::f32) return download<float>(tensor);
    std::vector<float> values;
    for (const uint16_t bits : download<uint16_t>(tensor)) values.push_back(from_bf16(bits));
    return values;
  }

 private:
  template <class T>
  Tensor filled(const Tensor& tensor, const std::vector<T>& values) {
    stream_.upload(tensor.data, std::as_bytes(std::span(values)));
    return tensor;
  }

  template <class T>
  std::vector<T> download(const Tensor& tensor) const {
    std::vector<T> values(tensor.size());
    stream_.download(std::as_writable_bytes(std::span(values)), tensor.data);
    return values;
  }

  Stream& stream_;
  std::vector<Buffer> buffers_;
};

/// Compares each run of `width` values by its own norm, or by the mean norm where that is more.
bool agree(const std::vector<float>& got, const std::vector<float>& wanted, size_t width) {
  double mean_square = 0;
  for (const double value : wanted) mean_square += value * value / static_cast<double>(wanted.size());
  for (size_t first = 0; first < wanted.size(); first += width) {
    double error = 0;
    double size = 0;
    for (size_t index = first; index < first + width; ++index) {
      error += std::pow(got[index] - wanted[index], 2);
      size += std::pow(wanted[index], 2);
    }
    const double allowed = kTolerance * kTolerance * std::max(size, mean_square * static_cast<double>(width));
    if (!std::isfinite(error) || error > allowed) return false;
  }
  return true;
}

template <class AttentionOp>
void run_both(const flash::Kernels& kernels, const AttentionOp& by_general, const AttentionOp& by_flash,
              const GeneralAttention& general, const Stream& stream) {
  const Buffer workspace =
      stream.allocate(std::max(general.workspace_bytes(by_general), kernels.workspace_bytes(by_flash)));
  const Context context{stream.get(), workspace.get()};
  general.prepare(by_general, workspace.get())(context);
  kernels.run(by_flash, context);
  stream.wait();
}

std::optional<std::string> disagreement(const flash::Kernels& kernels, const FlashVariant& variant,
                                        const GeneralAttention& general, Stream& stream) {
  const op::Heads heads{.query = 2, .kv = 1, .dim = variant.dim};
  Tensors tensors(stream);
  const auto differ = [&](const Tensor& got, const Tensor& wanted, int64_t width) {
    return !agree(tensors.read(got), tensors.read(wanted), width);
  };

  const op::Attention forward{.qkv = tensors.random(heads.packed_width(), 1),
                              .bounds = variant.bounded ? tensors.two_documents() : Tensor{},
                              .out = tensors.zeros(DType::bf16, heads.query_width()),
                              .log_sum = tensors.zeros(DType::f32, heads.query),
                              .heads = heads,
                              .length = kLength,
                              .causal = variant.causal,
                              .window = variant.windowed ? kWindow : 0};
  op::Attention flash_forward = forward;
  flash_forward.out = tensors.zeros(DType::bf16, heads.query_width());
  flash_forward.log_sum = tensors.zeros(DType::f32, heads.query);
  run_both(kernels, forward, flash_forward, general, stream);
  if (differ(flash_forward.out, forward.out, heads.dim) || differ(flash_forward.log_sum, forward.log_sum, 1))
    return "its output disagrees with the general path's";

  // Each path's backward op reads its own forward results, as it would in training.
  const op::AttentionBackward backward{.qkv = forward.qkv,
                                       .bounds = forward.bounds,
                                       .out = forward.out,
                                       .log_sum = forward.log_sum,
                                       .d_out = tensors.random(heads.query_width(), 2),
                                       .d_qkv = tensors.zeros(DType::bf16, heads.packed_width()),
                                       .heads = heads,
                                       .length = kLength,
                                       .causal = variant.causal,
                                       .window = forward.window};
  op::AttentionBackward flash_backward = backward;
  flash_backward.out = flash_forward.out;
  flash_backward.log_sum = flash_forward.log_sum;
  flash_backward.d_qkv = tensors.zeros(DType::bf16, heads.packed_width());
  run_both(kernels, backward, flash_backward, general, stream);
  if (differ(flash_backward.d_qkv, backward.d_qkv, heads.dim))
    return "its gradients disagree with the general path's";
  return std::nullopt;
}

}  // namespace

std::optional<std::string> flash_fault(const flash::Kernels& kernels, const FlashVariant& variant,
                                       const GeneralAttention& general, Stream& stream) {
  try {
    return disagreement(kernels, variant, general, stream);
  } catch (const DataError& error) {
    // A failed launch leaves the device usable. A kernel that crashed does not.
    cudaGetLastError();
    check(cudaStreamSynchronize(stream.get()), "run flash attention (--no-flash-attention does without)");
    return error.what();
  }
}

}  // namespace dew::cuda
