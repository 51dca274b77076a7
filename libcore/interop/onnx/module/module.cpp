#include "interop/onnx/module/module.h"

#include <onnx/checker.h>
#include <onnx/shape_inference/implementation.h>

namespace dew {
namespace {

void fill(onnx::AttributeProto& proto, const OnnxAttribute& attribute) {
  proto.set_name(attribute.name);
  if (const auto* integer = std::get_if<int64_t>(&attribute.value)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&attribute.value)) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&attribute.value)) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(*text);
  } else {
    proto.set_type(onnx::AttributeProto::INTS);
    for (const int64_t element : std::get<std::vector<int64_t>>(attribute.value)) proto.add_ints(element);
  }
}

void fill(onnx::NodeProto& proto, const OnnxNode& node) {
  proto.set_name(node.output);
  proto.set_op_type(node.op);
  for (const std::string& input : node.inputs) proto.add_input(input);
  proto.add_output(node.output);
  for (const OnnxAttribute& attribute : node.attributes) fill(*proto.add_attribute(), attribute);
}

void fill(onnx::TensorProto& proto, const OnnxInitializer& initializer) {
  proto.set_name(initializer.name);
  proto.set_data_type(static_cast<int32_t>(initializer.type));
  for (const int64_t size : initializer.shape) proto.add_dims(size);
  proto.mutable_raw_data()->assign(reinterpret_cast<const char*>(initializer.bytes.data()),
                                   initializer.bytes.size());
}

void fill(onnx::ValueInfoProto& proto, const OnnxPort& port) {
  proto.set_name(port.name);
  proto.set_doc_string(port.doc);
  auto& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int32_t>(port.type));
  for (const OnnxDimension& dimension : port.shape) {
    auto& added = *tensor.mutable_shape()->add_dim();
    if (const auto* size = std::get_if<int64_t>(&dimension)) {
      added.set_dim_value(*size);
    } else {
      added.set_dim_param(std::get<std::string>(dimension));
    }
  }
}

void fill(onnx::ModelProto& proto, const OnnxModel& model) {
  proto.set_ir_version(kOnnxIrVersion);
  proto.add_opset_import()->set_version(kOnnxOpset);
  proto.set_producer_name(model.producer);
  proto.set_producer_version(model.producer_version);
  proto.set_doc_string(model.doc);
  for (const auto& [key, value] : model.metadata) {
    auto& entry = *proto.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  onnx::GraphProto& graph = *proto.mutable_graph();
  graph.set_name("model");
  for (const OnnxPort& port : model.inputs) fill(*graph.add_input(), port);
  for (const OnnxPort& port : model.outputs) fill(*graph.add_output(), port);
  for (const OnnxInitializer& initializer : model.initializers) fill(*graph.add_initializer(), initializer);
  for (const OnnxNode& node : model.nodes) fill(*graph.add_node(), node);
}

}  // namespace

void dew_encode_onnx(const OnnxModel& model, std::string& bytes) {
  onnx::ModelProto proto;
  fill(proto, model);
  bytes.clear();
  if (proto.ByteSizeLong() > kMaxOnnxBytes) return;
  onnx::checker::check_model(proto);
  // First, as shape inference adds what it finds, which depends on the library's version.
  bytes = proto.SerializeAsString();
  const onnx::ShapeInferenceOptions strict(/*check_type_val=*/true, /*strict_mode_val=*/1);
  onnx::shape_inference::InferShapes(proto, onnx::OpSchemaRegistry::Instance(), strict);
}

}  // namespace dew
