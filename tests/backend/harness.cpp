#include "backend/harness.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "support/thread_scope.h"

namespace dew::test {
namespace {

using Bytes = std::vector<std::byte>;

constexpr int64_t kGuardBytes = 4 * kAlignment;
constexpr double kStep = 1e-6;  // of finite differences

/// Signalling NaNs, as f32 and as bf16: a stray read spreads, and even a stray `+= 0` changes the bits.
Bytes poison(int64_t size) {
  Bytes bytes(size, std::byte{0x81});
  for (int64_t index = 1; index < size; index += 2) bytes[index] = std::byte{0xff};
  return bytes;
}

template <class T>
void store(std::byte* place, T value) {
  std::memcpy(place, &value, sizeof value);
}

template <class T>
T load(const std::byte* place) {
  T value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

void encode(DType dtype, double value, std::byte* place) {
  switch (dtype) {
    case DType::f32: return store(place, static_cast<float>(value));
    case DType::bf16: return store(place, to_bf16(static_cast<float>(value)));
    case DType::i8: return store(place, static_cast<int8_t>(value));
    case DType::u4x2: return store(place, static_cast<uint8_t>(value));
    case DType::i32: return store(place, static_cast<int32_t>(value));
    case DType::u64: return store(place, static_cast<uint64_t>(value));
  }
}

double decode(DType dtype, const std::byte* place) {
  switch (dtype) {
    case DType::f32: return load<float>(place);
    case DType::bf16: return from_bf16(load<uint16_t>(place));
    case DType::i8: return load<int8_t>(place);
    case DType::u4x2: return load<uint8_t>(place);
    case DType::i32: return load<int32_t>(place);
    default: return static_cast<double>(load<uint64_t>(place));
  }
}

/// A buffer on a back end between two guards, and what it holds at the start of a replay.
class GuardedBuffer {
 public:
  GuardedBuffer(Backend& backend, int64_t bytes, int64_t shift = 0)
      : backend_(&backend),
        start_(kGuardBytes + shift),
        bytes_(bytes),
        image_(poison(round_up(bytes, kAlignment) + 2 * kGuardBytes)),
        buffer_(backend.allocate(std::ssize(image_))) {}

  std::byte* data() const { return buffer_.get() + start_; }
  std::byte* initial() { return image_.data() + start_; }
  void reset() const { backend_->upload(buffer_.get(), image_); }

  /// Nothing if a guard has changed.
  std::optional<Bytes> read() const {
    Bytes now(image_.size());
    backend_->download(now, buffer_.get());
    const auto begin = now.begin() + start_;
    const auto end = begin + bytes_;
    if (!std::equal(now.begin(), begin, image_.begin())) return std::nullopt;
    if (!std::equal(end, now.end(), image_.begin() + start_ + bytes_)) return std::nullopt;
    return Bytes(begin, end);
  }

 private:
  Backend* backend_;
  int64_t start_;
  int64_t bytes_;
  Bytes image_;
  Buffer buffer_;
};

/// What a replay left in each tensor.
using Results = std::vector<std::optional<Bytes>>;

/// A case, prepared on a back end.
class Trial {
 public:
  Trial(const Subject& subject, const OpCase& example)
      : backend_(subject.make()), workspace_(*backend_, backend_->workspace_bytes(example.op)) {
    for (const Tensor& tensor : example.tensors()) {
      const int64_t shift = tensor.value == subject.misaligned ? size_of(tensor.dtype) : 0;
      std::byte* place = buffers_.emplace_back(*backend_, tensor.bytes(), shift).initial();
      for (const Real& element : example.memory()[tensor.value]) {
        encode(tensor.dtype, element.value, place);
        place += size_of(tensor.dtype);
      }
    }
    Op bound = example.op;
    for_each_operand(bound, [&](Tensor& tensor, op::Access) { tensor.data = buffers_[tensor.value].data(); });
    // Before any upload: a program must read its operands when it runs.
    program_ = backend_->prepare({bound}, workspace_.data());
    workspace_.reset();
  }

  /// A later replay finds the workspace as the one before left it.
  Results replay(bool one_by_one) {
    for (const GuardedBuffer& buffer : buffers_) buffer.reset();
    one_by_one ? program_->run_one(0) : program_->run();
    Results results;
    for (const GuardedBuffer& buffer : buffers_) results.push_back(buffer.read());
    return results;
  }

  bool kept_to_workspace() const { return workspace_.read().has_value(); }

 private:
  std::unique_ptr<Backend> backend_;
  GuardedBuffer workspace_;
  std::vector<GuardedBuffer> buffers_;
  std::unique_ptr<Program> program_;
};

bool agrees(double actual, Real expected) {
  if (!std::isfinite(expected.value)) {
    return std::isnan(expected.value) ? std::isnan(actual) : actual == expected.value;
  }
  return std::isinf(expected.error) || std::abs(actual - expected.value) <= expected.error;
}

std::string describe(const Tensor& tensor) {
  return fmt::format("tensor {} ({} [{}, {}])", tensor.value, name_of(tensor.dtype), tensor.rows,
                     tensor.cols);
}

std::string compare(const Tensor& tensor, const std::optional<Bytes>& bytes,
                    const std::vector<Real>& expected) {
  if (!bytes) return "wrote outside " + describe(tensor);
  for (int64_t index = 0; index < tensor.size(); ++index) {
    const double actual = decode(tensor.dtype, bytes->data() + index * size_of(tensor.dtype));
    const Real exact = expected[index];
    const Real wanted =
        exact.error == 0 ? nearest_in(tensor.dtype, exact.value) : held_as(tensor.dtype, exact);
    if (agrees(actual, wanted)) continue;
    return fmt::format("{} holds {:.9g} at [{}, {}], not {:.9g} within {:.2g}", describe(tensor), actual,
                       index / tensor.cols, index % tensor.cols, wanted.value, wanted.error);
  }
  return "";
}

/// How the sum of the forward op's results, each times its given gradient, changes with one input element.
double central_difference(const OpCase& example, const Derivative& derivative, const Tensor& input,
                          int64_t index) {
  const auto moved_by = [&](double step) {
    Contents memory = example.memory();
    memory[input.value][index].value += step;
    run_reference(derivative.forward, memory);
    return memory;
  };
  const Contents above = moved_by(kStep);
  const Contents below = moved_by(-kStep);
  double change = 0;
  for (const auto& [result, gradient] : derivative.given) {
    for (int64_t i = 0; result && i < gradient.size(); ++i) {
      change +=
          (above[result.value][i].value - below[result.value][i].value) * above[gradient.value][i].value;
    }
  }
  return change / (2 * kStep);
}

}  // namespace

Contents expected_of(const OpCase& example) {
  Contents memory = example.memory();
  run_reference(example.op, memory);
  return memory;
}

std::string find_fault(const Subject& subject, const OpCase& example, const Contents& expected) {
  Results first;
  for (const int threads : subject.thread_counts) {
    const ThreadScope scope(threads);
    Trial trial(subject, example);
    if (first.empty()) {
      first = trial.replay(false);
      for (const Tensor& tensor : example.tensors()) {
        std::string fault = compare(tensor, first[tensor.value], expected[tensor.value]);
        if (!fault.empty()) return fault;
      }
      if (trial.replay(true) != first) return "run_one gave other bits than run";
    }
    if (trial.replay(false) != first) return fmt::format("a replay on {} threads gave other bits", threads);
    if (!trial.kept_to_workspace()) return fmt::format("wrote outside the workspace on {} threads", threads);
  }
  return "";
}

std::string find_derivative_fault(const OpCase& example, const Contents& expected) {
  if (!example.derivative) return "the case names no forward op";
  constexpr int64_t kSamples = 48;
  const Derivative& derivative = *example.derivative;
  for (const auto* gradients : {&derivative.written, &derivative.added}) {
    for (const auto& [input, gradient] : *gradients) {
      for (int64_t sample = 0; input && sample < std::min(kSamples, gradient.size()); ++sample) {
        const auto index = static_cast<int64_t>(Random(input.value).shuffled(sample, gradient.size()));
        const double slope = central_difference(example, derivative, input, index);
        const double before =
            gradients == &derivative.added ? example.memory()[gradient.value][index].value : 0;
        const Real claimed = expected[gradient.value][index];
        if (agrees(slope, {claimed.value - before, claimed.error + kStep})) continue;
        return fmt::format("element {} of {} has the slope {:.9g}, not {:.9g}", index, describe(input), slope,
                           claimed.value - before);
      }
    }
  }
  return "";
}

}  // namespace dew::test
