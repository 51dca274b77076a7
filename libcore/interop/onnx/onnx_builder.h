#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "interop/onnx/module/module.h"

namespace dew {

class OnnxBuilder;

/// A tensor of an ONNX graph. Its methods and operators add nodes, and broadcast as NumPy's do.
struct OnnxValue {
  OnnxBuilder* builder = nullptr;
  std::string name;
  OnnxType type = OnnxType::f32;

  explicit operator bool() const { return builder != nullptr; }

  /// A node whose first input is this value, and whose result has its type.
  OnnxValue apply(const std::string& op, std::vector<OnnxValue> others = {},
                  std::vector<OnnxAttribute> attributes = {}) const;
  /// The same with a boolean result.
  OnnxValue test(const std::string& op, const std::vector<OnnxValue>& others = {}) const;
  /// A scalar of this value's type.
  OnnxValue like(double number) const;

  OnnxValue cast(OnnxType wanted) const;
  /// A size of 0 keeps that axis, and one of -1 takes the rest.
  OnnxValue reshape(const std::vector<int64_t>& shape) const;
  OnnxValue transpose(std::vector<int64_t> order) const;
  OnnxValue unsqueeze(int64_t axis) const;
  OnnxValue slice(int64_t axis, int64_t begin, int64_t end) const;
  /// Broadcasts it to the sizes that those scalars hold.
  OnnxValue expand(const std::vector<OnnxValue>& sizes) const;
  /// Of a matrix.
  OnnxValue pad_columns(int64_t before, int64_t after, double filler) const;
  OnnxValue clip(double low, double high) const { return apply("Clip", {like(low), like(high)}); }
  /// The rows at `indices`.
  OnnxValue gather(const OnnxValue& indices) const { return apply("Gather", {indices}); }
  /// Of one axis, as a scalar.
  OnnxValue size(int64_t axis) const;

  /// These work along the last axis, and keep it.
  OnnxValue sum() const;
  OnnxValue reduce(const std::string& op) const;
  OnnxValue softmax() const { return apply("Softmax"); }
  /// The first of the largest.
  OnnxValue argmax() const;
};

/// A value, or a number that takes the type of the value that it meets.
using OnnxOperand = std::variant<OnnxValue, double>;

OnnxValue operator+(const OnnxValue& left, const OnnxOperand& right);
OnnxValue operator-(const OnnxValue& left, const OnnxOperand& right);
OnnxValue operator*(const OnnxValue& left, const OnnxOperand& right);
OnnxValue operator/(const OnnxValue& left, const OnnxOperand& right);
OnnxValue operator<(const OnnxValue& left, const OnnxOperand& right);
OnnxValue operator>=(const OnnxValue& left, const OnnxOperand& right);
OnnxValue operator&(const OnnxValue& left, const OnnxValue& right);
/// At least one of the two choices is a value.
OnnxValue where(const OnnxValue& condition, const OnnxOperand& chosen, const OnnxOperand& otherwise);
OnnxValue concat(const std::vector<OnnxValue>& values, int64_t axis);

/// Collects an ONNX graph. Equal nodes and constants are stored once, and a name that is taken gets a `_` at
/// its end.
class OnnxBuilder {
 public:
  OnnxBuilder() = default;
  OnnxBuilder(const OnnxBuilder&) = delete;
  OnnxBuilder& operator=(const OnnxBuilder&) = delete;

  OnnxValue input(OnnxPort port);
  /// The port's type is the value's. Returns its name.
  std::string output(const OnnxValue& value, OnnxPort port);

  /// The values are not copied, and must outlive the model.
  OnnxValue weights(const std::string& name, std::vector<int64_t> shape, std::span<const float> values);
  OnnxValue constant(std::vector<int64_t> shape, OnnxType type, std::span<const std::byte> bytes);
  OnnxValue scalar(double number, OnnxType type);
  OnnxValue integers(const std::vector<int64_t>& values);
  /// 0 to `count` - 1
  OnnxValue range(const OnnxValue& count);
  OnnxValue node(const std::string& op, const std::vector<OnnxValue>& inputs,
                 std::vector<OnnxAttribute> attributes, OnnxType type);

  /// What the names of later nodes start with, for those who view or profile the graph.
  void set_scope(std::string scope) { scope_ = std::move(scope); }

  /// Leaves out what no output needs. This builder must outlive the model.
  OnnxModel finish() const;

 private:
  std::string claim(std::string name);
  OnnxValue add(OnnxInitializer initializer);

  OnnxModel model_;
  std::string scope_;
  std::set<std::string> names_;
  std::map<std::string, OnnxValue> nodes_;      // by their op, inputs and attributes
  std::map<std::string, OnnxValue> constants_;  // by their type, shape and bytes, which the model points into
  std::map<std::string, OnnxValue> weights_;
};

}  // namespace dew
