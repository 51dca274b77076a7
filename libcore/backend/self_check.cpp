#include "backend/self_check.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "backend/check_model.h"
#include "base/error.h"

namespace dew {
namespace {

// Tolerances, relative to the L2 norm of a row.
/// Another order of additions, fused multiply-adds and a GPU's fast exp each cost about 1e-6.
constexpr double kF32Tolerance = 1e-4;
/// dew never asks for TF32, but a driver may be set to use it. It truncates each factor by less than 2^-10.
constexpr double kTf32Tolerance = 3e-3;
/// One rounding costs at most 2^-8, and some ops round twice.
constexpr double kBf16Tolerance = 1e-2;
/// Attention chains products, and rounds the softmax's weights between them.
constexpr double kAttentionFactor = 3;

double tolerance_of(const Op& op, const Tensor& result, DType compute) {
  const bool in_f32 = compute == DType::f32;
  if (std::holds_alternative<op::Attention>(op) || std::holds_alternative<op::AttentionBackward>(op))
    return kAttentionFactor * (in_f32 ? kTf32Tolerance : kBf16Tolerance);
  if (in_f32) return std::holds_alternative<op::Matmul>(op) ? kTf32Tolerance : kF32Tolerance;
  // A norm's statistics are those of the rounded sum, and a fused bias gradient sums rounded rows.
  const auto is_d_bias = [&](const auto* typed) {
    return typed != nullptr && typed->d_bias.value == result.value;
  };
  const bool reads_rounded = std::holds_alternative<op::Norm>(op) ||
                             is_d_bias(std::get_if<op::NormBackward>(&op)) ||
                             is_d_bias(std::get_if<op::ActivateBackward>(&op));
  return result.dtype == DType::bf16 || reads_rounded ? kBf16Tolerance : kF32Tolerance;
}

/// The worst row's error, relative to its norm or to the mean norm where that is more. An error of scale
/// counts double, since rounding averages out over a tensor and a wrong factor does not.
double relative_error(std::span<const float> got, std::span<const float> wanted, size_t width) {
  double squares = 0;
  double projection = 0;
  for (size_t index = 0; index < wanted.size(); ++index) {
    const double value = wanted[index];
    squares += value * value;
    projection += (got[index] - value) * value;
  }
  if (!std::isfinite(projection)) return std::numeric_limits<double>::infinity();
  squares = std::max(squares, 1e-30);
  const double mean_row = squares * static_cast<double>(width) / static_cast<double>(wanted.size());
  double worst = 2 * std::abs(projection) / squares;
  for (size_t first = 0; first < wanted.size(); first += width) {
    double error = 0;
    double row_squares = 0;
    for (size_t index = first; index < first + width; ++index) {
      const double value = wanted[index];
      error += (got[index] - value) * (got[index] - value);
      row_squares += value * value;
    }
    worst = std::max(worst, std::sqrt(error / std::max(row_squares, mean_row)));
  }
  return worst;
}

bool is_real(const Tensor& tensor) {
  return tensor.dtype == DType::f32 || tensor.dtype == DType::bf16;
}

/// The op itself, or the one that it applies to some rows.
auto& dense_part(auto& op) {
  if constexpr (requires { op.adamw; }) {
    return op.adamw;
  } else {
    return op;
  }
}

/// One run of a CheckModel on both back ends.
class Comparison {
 public:
  Comparison(Backend& device, Backend& cpu, DType compute, int64_t width, int64_t head_dim)
      : device_(device),
        cpu_(cpu),
        compute_(compute),
        model_(compute, width, head_dim),
        results_(model_.memory),
        memory_(device.allocate(std::ssize(model_.memory))) {
    std::vector<Op> bound = model_.ops;
    int64_t workspace_bytes = 1;
    for (Op& op : bound) {
      for_each_operand(op, [&](Tensor& tensor, op::Access /*access*/) { tensor.data = on_device(tensor); });
      workspace_bytes = std::max(workspace_bytes, device.workspace_bytes(op));
    }
    workspace_ = device.allocate(workspace_bytes);
    program_ = device.prepare(std::move(bound), workspace_.get());
  }

  double run() {
    device_.upload(memory_.get(), model_.memory);
    for (size_t index = 0; index < model_.ops.size(); ++index) compare_op(index);
    // A GPU runs a program directly at first, and as a captured graph from then on.
    for (int replay = 0; replay < 2; ++replay) compare_replay();
    return worst_;
  }

 private:
  using HostTensors = std::map<int32_t, Buffer>;

  void compare_op(size_t index) {
    const Op& op = model_.ops[index];
    const HostTensors wanted = run_on_cpu(op);
    program_->run_one(index);
    for_each_operand(op, [&](const Tensor& tensor, op::Access access) {
      if (access == op::Access::read) return;
      device_.download(std::span(results_).subspan(model_.offsets[tensor.value], tensor.bytes()),
                       on_device(tensor));
      const auto* values = reinterpret_cast<const float*>(wanted.at(expected_from(op, tensor)).get());
      require_close(tensor, floats_of(tensor, results_), {values, static_cast<size_t>(tensor.size())},
                    tolerance_of(op, tensor, compute_), name_of(op), "the CPU's");
    });
  }

  void compare_replay() {
    device_.upload(memory_.get(), model_.memory);
    program_->run();
    std::vector<std::byte> replayed(results_.size());
    device_.download(replayed, memory_.get());
    if (replayed == results_) return;
    for (const Tensor& tensor : model_.tensors) {
      if (!is_real(tensor)) continue;
      require_close(tensor, floats_of(tensor, replayed), floats_of(tensor, results_),
                    kAttentionFactor * (compute_ == DType::f32 ? kTf32Tolerance : kBf16Tolerance), "replay",
                    "the same ops run one by one");
    }
  }

  /// The op's operands afterwards, with bf16 widened to f32.
  HostTensors run_on_cpu(Op op) {
    std::visit(
        [](auto& typed) {
          if constexpr (requires { dense_part(typed).rounded; }) dense_part(typed).rounded = {};
        },
        op);
    HostTensors operands;
    for_each_operand(op, [&](Tensor& tensor, op::Access /*access*/) {
      Buffer& buffer = operands[tensor.value];
      if (!buffer) buffer = widened(tensor);
      tensor.data = buffer.get();
      if (tensor.dtype == DType::bf16) tensor.dtype = DType::f32;
    });
    const Buffer workspace = cpu_.allocate(std::max<int64_t>(cpu_.workspace_bytes(op), 1));
    cpu_.prepare({op}, workspace.get())->run();
    return operands;
  }

  /// The f32 reference writes no rounded copy, so that is compared with the weights themselves.
  static int32_t expected_from(const Op& op, const Tensor& result) {
    return std::visit(
        [&](const auto& typed) {
          if constexpr (const auto& dense = dense_part(typed); requires { dense.rounded; }) {
            if (result.value == dense.rounded.value) return dense.weights.value;
          }
          return result.value;
        },
        op);
  }

  void require_close(const Tensor& tensor, std::span<const float> got, std::span<const float> wanted,
                     double tolerance, std::string_view what, std::string_view reference) {
    // Such a short row holds unrelated scalars, such as the gradients' norm and scale.
    const bool is_scalars = tensor.size() <= op::GradientCheck::kWidth;
    const size_t part = is_scalars ? 1 : wanted.size();
    for (size_t first = 0; first < wanted.size(); first += part) {
      const double error =
          relative_error(got.subspan(first, part), wanted.subspan(first, part), is_scalars ? 1 : tensor.cols);
      worst_ = std::max(worst_, error / tolerance);
      if (error <= tolerance) continue;
      if (std::isinf(error)) throw DataError("its {} in {} is not finite", what, name_of(compute_));
      throw DataError("its {} in {} differs from {} by {:.2g}%, where rounding explains {:g}%", what,
                      name_of(compute_), reference, 100 * error, 100 * tolerance);
    }
  }

  Buffer widened(const Tensor& tensor) const {
    if (tensor.dtype == DType::bf16) {
      Buffer buffer = cpu_.allocate(tensor.size() * size_of(DType::f32));
      std::ranges::copy(floats_of(tensor, results_), reinterpret_cast<float*>(buffer.get()));
      return buffer;
    }
    Buffer buffer = cpu_.allocate(tensor.bytes());
    std::memcpy(buffer.get(), &results_[model_.offsets[tensor.value]], tensor.bytes());
    return buffer;
  }

  std::vector<float> floats_of(const Tensor& tensor, const std::vector<std::byte>& memory) const {
    const std::byte* bytes = &memory[model_.offsets[tensor.value]];
    std::vector<float> values(tensor.size());
    if (tensor.dtype == DType::f32) {
      std::memcpy(values.data(), bytes, tensor.bytes());
    } else {
      std::vector<uint16_t> halves(values.size());
      std::memcpy(halves.data(), bytes, tensor.bytes());
      std::ranges::transform(halves, values.begin(), from_bf16);
    }
    return values;
  }

  std::byte* on_device(const Tensor& tensor) const { return memory_.get() + model_.offsets[tensor.value]; }

  Backend& device_;
  Backend& cpu_;
  DType compute_;
  CheckModel model_;
  std::vector<std::byte> results_;  // what the device's memory should hold after the ops so far
  Buffer memory_;
  Buffer workspace_;
  std::unique_ptr<Program> program_;
  double worst_ = 0;
};

}  // namespace

double check_against_cpu(Backend& device, Backend& cpu) {
  double worst = 0;
  for (const DType compute : {DType::f32, DType::bf16}) {
    // The first sizes allow vector accesses and tensor cores. The second allow neither, and make a row too
    // wide for one warp.
    for (const auto& [width, head_dim] : {std::pair{96, 16}, {131, 6}})
      worst = std::max(worst, Comparison(device, cpu, compute, width, head_dim).run());
  }
  return worst;
}

void check_transfers(Backend& device, Collectives& collectives, World world) {
  constexpr int64_t kBucketFloats = 64;
  // Small whole numbers, whose sums are exact in any order.
  const auto value_at = [](int64_t rank, size_t index) {
    return static_cast<float>(rank % 7 + index % 61 + 1);
  };
  std::vector<float> values(kBucketFloats * world.size);
  std::vector<float> sums(values.size());
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] = value_at(world.rank, index);
    for (int64_t rank = 0; rank < world.size; ++rank) sums[index] += value_at(rank, index);
  }
  const Buffer buffer = device.allocate(std::ssize(values) * size_of(DType::f32));
  std::vector<Bucket> buckets;
  for (int64_t owner = 0; owner < world.size; ++owner)
    buckets.push_back({reinterpret_cast<float*>(buffer.get()) + owner * kBucketFloats,
                       kBucketFloats * size_of(DType::f32), owner});

  device.upload(buffer.get(), std::as_bytes(std::span(values)));
  collectives.start_reduce(Mesh::Axis::replicas, buckets);
  collectives.join();
  collectives.start_broadcast(Mesh::Axis::replicas, buckets);
  collectives.join();
  device.download(std::as_writable_bytes(std::span(values)), buffer.get());
  if (values != sums) throw DataError("a sum over the ranks' GPUs arrives wrong");
}

}  // namespace dew
