#include "interop/onnx/onnx_builder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace dew {
namespace {

OnnxValue typed_like(const OnnxOperand& operand, const OnnxValue& model) {
  const auto* value = std::get_if<OnnxValue>(&operand);
  return value != nullptr ? *value : model.like(std::get<double>(operand));
}

bool is_number(const OnnxOperand& operand, double number) {
  return std::holds_alternative<double>(operand) && std::get<double>(operand) == number;
}

std::string node_key(const OnnxNode& node) {
  std::string key = node.op;
  for (const std::string& input : node.inputs) key += fmt::format(" {}:{}", input.size(), input);
  for (const OnnxAttribute& attribute : node.attributes)
    std::visit([&](const auto& value) { key += fmt::format(" {}={}", attribute.name, value); },
               attribute.value);
  return key;
}

}  // namespace

OnnxValue OnnxValue::apply(const std::string& op, std::vector<OnnxValue> others,
                           std::vector<OnnxAttribute> attributes) const {
  others.insert(others.begin(), *this);
  return builder->node(op, others, std::move(attributes), type);
}

OnnxValue OnnxValue::test(const std::string& op, const std::vector<OnnxValue>& others) const {
  std::vector<OnnxValue> inputs = {*this};
  inputs.insert(inputs.end(), others.begin(), others.end());
  return builder->node(op, inputs, {}, OnnxType::boolean);
}

OnnxValue OnnxValue::like(double number) const {
  return builder->scalar(number, type);
}

OnnxValue OnnxValue::cast(OnnxType wanted) const {
  if (wanted == type) return *this;
  return builder->node("Cast", {*this}, {{"to", static_cast<int64_t>(wanted)}}, wanted);
}

OnnxValue OnnxValue::reshape(const std::vector<int64_t>& shape) const {
  return apply("Reshape", {builder->integers(shape)});
}

OnnxValue OnnxValue::transpose(std::vector<int64_t> order) const {
  return apply("Transpose", {}, {{"perm", std::move(order)}});
}

OnnxValue OnnxValue::unsqueeze(int64_t axis) const {
  return apply("Unsqueeze", {builder->integers({axis})});
}

OnnxValue OnnxValue::slice(int64_t axis, int64_t begin, int64_t end) const {
  return apply("Slice", {builder->integers({begin}), builder->integers({end}), builder->integers({axis})});
}

OnnxValue OnnxValue::expand(const std::vector<OnnxValue>& sizes) const {
  std::vector<OnnxValue> shape;
  shape.reserve(sizes.size());
  for (const OnnxValue& one : sizes) shape.push_back(one.unsqueeze(0));
  return apply("Expand", {concat(shape, 0)});
}

OnnxValue OnnxValue::pad_columns(int64_t before, int64_t after, double filler) const {
  if (before + after == 0) return *this;
  return apply("Pad", {builder->integers({0, before, 0, after}), like(filler)});
}

OnnxValue OnnxValue::size(int64_t axis) const {
  const OnnxValue shape = builder->node("Shape", {*this}, {}, OnnxType::i64);
  return shape.gather(shape.like(static_cast<double>(axis)));
}

OnnxValue OnnxValue::sum() const {
  return apply("ReduceSum", {builder->integers({-1})});
}

OnnxValue OnnxValue::reduce(const std::string& op) const {
  return apply(op, {}, {{"axes", std::vector<int64_t>{-1}}});
}

OnnxValue OnnxValue::argmax() const {
  return builder->node("ArgMax", {*this}, {{"axis", int64_t{-1}}}, OnnxType::i64);
}

OnnxValue operator+(const OnnxValue& left, const OnnxOperand& right) {
  if (is_number(right, 0)) return left;
  return left.apply("Add", {typed_like(right, left)});
}

OnnxValue operator-(const OnnxValue& left, const OnnxOperand& right) {
  if (is_number(right, 0)) return left;
  return left.apply("Sub", {typed_like(right, left)});
}

OnnxValue operator*(const OnnxValue& left, const OnnxOperand& right) {
  if (is_number(right, 1)) return left;
  return left.apply("Mul", {typed_like(right, left)});
}

OnnxValue operator/(const OnnxValue& left, const OnnxOperand& right) {
  if (is_number(right, 1)) return left;
  return left.apply("Div", {typed_like(right, left)});
}

OnnxValue operator<(const OnnxValue& left, const OnnxOperand& right) {
  return left.test("Less", {typed_like(right, left)});
}

OnnxValue operator>=(const OnnxValue& left, const OnnxOperand& right) {
  return left.test("GreaterOrEqual", {typed_like(right, left)});
}

OnnxValue operator&(const OnnxValue& left, const OnnxValue& right) {
  return left.test("And", {right});
}

OnnxValue where(const OnnxValue& condition, const OnnxOperand& chosen, const OnnxOperand& otherwise) {
  const auto& model = std::get<OnnxValue>(std::holds_alternative<OnnxValue>(chosen) ? chosen : otherwise);
  return model.builder->node("Where", {condition, typed_like(chosen, model), typed_like(otherwise, model)},
                             {}, model.type);
}

OnnxValue concat(const std::vector<OnnxValue>& values, int64_t axis) {
  const OnnxValue& first = values.front();
  if (values.size() == 1) return first;
  return first.builder->node("Concat", values, {{"axis", axis}}, first.type);
}

std::string OnnxBuilder::claim(std::string name) {
  while (!names_.insert(name).second) name += '_';
  return name;
}

OnnxValue OnnxBuilder::input(OnnxPort port) {
  port.name = claim(port.name);
  model_.inputs.push_back(port);
  return {this, port.name, port.type};
}

std::string OnnxBuilder::output(const OnnxValue& value, OnnxPort port) {
  port.name = claim(port.name);
  port.type = value.type;
  model_.nodes.push_back({.op = "Identity", .inputs = {value.name}, .output = port.name});
  model_.outputs.push_back(port);
  return port.name;
}

OnnxValue OnnxBuilder::add(OnnxInitializer initializer) {
  initializer.name = claim(initializer.name);
  model_.initializers.push_back(initializer);
  return {this, initializer.name, initializer.type};
}

OnnxValue OnnxBuilder::weights(const std::string& name, std::vector<int64_t> shape,
                               std::span<const float> values) {
  OnnxValue& value = weights_[name];
  if (!value) value = add({name, OnnxType::f32, std::move(shape), std::as_bytes(values)});
  return value;
}

OnnxValue OnnxBuilder::constant(std::vector<int64_t> shape, OnnxType type, std::span<const std::byte> bytes) {
  std::string key = fmt::format("{} {}", static_cast<int>(type), shape);
  key.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  auto& [stored, value] = *constants_.try_emplace(std::move(key)).first;
  if (value) return value;
  const std::string name = fmt::format("constant_{}", constants_.size());
  return value = add({name, type, std::move(shape), std::as_bytes(std::span(stored)).last(bytes.size())});
}

OnnxValue OnnxBuilder::scalar(double number, OnnxType type) {
  const auto of = [&](auto typed) { return constant({}, type, std::as_bytes(std::span(&typed, 1))); };
  switch (type) {
    case OnnxType::f32: return of(static_cast<float>(number));
    case OnnxType::i64: return of(static_cast<int64_t>(number));
    case OnnxType::boolean: return of(number != 0);
    default: return of(number);
  }
}

OnnxValue OnnxBuilder::integers(const std::vector<int64_t>& values) {
  return constant({std::ssize(values)}, OnnxType::i64, std::as_bytes(std::span(values)));
}

OnnxValue OnnxBuilder::range(const OnnxValue& count) {
  return node("Range", {count.like(0), count, count.like(1)}, {}, count.type);
}

OnnxValue OnnxBuilder::node(const std::string& op, const std::vector<OnnxValue>& inputs,
                            std::vector<OnnxAttribute> attributes, OnnxType type) {
  OnnxNode added{.op = op, .attributes = std::move(attributes)};
  for (const OnnxValue& input : inputs) added.inputs.push_back(input.name);
  OnnxValue& value = nodes_[node_key(added)];
  if (value) return value;
  added.output = claim(fmt::format("{}/{}_{}", scope_, op, nodes_.size()));
  model_.nodes.push_back(added);
  return value = {this, added.output, type};
}

OnnxModel OnnxBuilder::finish() const {
  OnnxModel model = model_;
  std::set<std::string> needed;
  for (const OnnxPort& port : model.outputs) needed.insert(port.name);
  for (auto last = model.nodes.rbegin(); last != model.nodes.rend(); ++last) {
    if (needed.contains(last->output)) needed.insert(last->inputs.begin(), last->inputs.end());
  }
  std::erase_if(model.nodes, [&](const OnnxNode& each) { return !needed.contains(each.output); });
  std::erase_if(model.initializers, [&](const OnnxInitializer& each) { return !needed.contains(each.name); });
  return model;
}

}  // namespace dew
