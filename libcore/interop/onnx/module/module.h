#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

// The ONNX module's interface. The module is loaded only to export, so that no tool waits for protobuf as it
// starts. It calls nothing in libcore, and throws the ONNX library's own exceptions.

namespace dew {

/// The newest that Debian 12's library knows.
constexpr int64_t kOnnxOpset = 17;
constexpr int64_t kOnnxIrVersion = 8;
/// Protobuf's limit on a message.
constexpr int64_t kMaxOnnxBytes = INT32_MAX;

/// The numbers of TensorProto.DataType.
enum class OnnxType : uint8_t { f32 = 1, u8 = 2, i64 = 7, boolean = 9, f64 = 11 };

struct OnnxAttribute {
  std::string name;
  std::variant<int64_t, float, std::string, std::vector<int64_t>> value;
};

struct OnnxNode {
  std::string op;
  std::vector<std::string> inputs;
  std::string output;
  std::vector<OnnxAttribute> attributes;
};

struct OnnxInitializer {
  std::string name;
  OnnxType type = OnnxType::f32;
  std::vector<int64_t> shape;
  std::span<const std::byte> bytes;
};

/// A size, or the name of a dynamic one.
using OnnxDimension = std::variant<int64_t, std::string>;

/// An input or an output of the model.
struct OnnxPort {
  std::string name;
  OnnxType type = OnnxType::f32;
  std::vector<OnnxDimension> shape;
  std::string doc;
};

struct OnnxModel {
  std::string producer;
  std::string producer_version;
  std::string doc;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::vector<OnnxPort> inputs, outputs;
  std::vector<OnnxInitializer> initializers;
  std::vector<OnnxNode> nodes;  // each after those that it reads
};

/// Gives the bytes of a file, once ONNX's checker and its strict shape inference have passed the model.
/// Leaves them empty if there would be more than kMaxOnnxBytes.
extern "C" void dew_encode_onnx(const OnnxModel& model, std::string& bytes);

}  // namespace dew
