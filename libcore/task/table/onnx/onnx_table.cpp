#include "task/table/onnx/onnx_table.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "interop/onnx/graph_walker.h"

namespace dew {
namespace {

constexpr int kOnnxMetadataFormat = 1;

}  // namespace

OnnxTable::OnnxTable(const TableSchema& schema, Weights& weights, std::span<const size_t> columns,
                     OnnxView::Options view)
    : schema_(schema),
      layout_(weights.layout()),
      weights_(weights.view()),
      view_(onnx_, schema, columns, view) {}

void OnnxTable::add_uniform_input(size_t targets) {
  uniform_ = onnx_.input({"uniform",
                          OnnxType::f64,
                          {"batch", static_cast<int64_t>(targets)},
                          "For each target, a number from 0 to 1 that draws it, or NaN for no draw"});
}

OnnxValue OnnxTable::choose(size_t target, const OnnxValue& central,
                            FunctionRef<OnnxValue(const OnnxValue&)> draw) const {
  if (!uniform_) return central;
  constexpr double kTail = 1e-12;
  const auto index = static_cast<int64_t>(target);
  const OnnxValue given = uniform_.slice(1, index, index + 1);
  const OnnxValue is_central = given.cast(OnnxType::f32).test("IsNaN");
  return where(is_central, central, draw(where(is_central, 0.5, given).clip(kTail, 1 - kTail)));
}

std::vector<OnnxValue> OnnxTable::run(const OnnxValue& batch, GraphInputs inputs,
                                      FunctionRef<std::vector<Tensor>(Builder&)> build) {
  Builder graph(layout_, {});
  const std::vector<Tensor> wanted = build(graph);
  for (const Tensor& tensor : wanted) graph.output(tensor);
  return write_graph(onnx_, graph.finish(), {weights_.values(), batch, std::move(inputs)}, wanted);
}

void OnnxTable::output(const Column& column, const std::string& role, const OnnxValue& value,
                       const std::vector<int64_t>& sizes, const std::string& doc) {
  OnnxPort port{.name = column.name + "." + role, .shape = {"batch"}, .doc = doc};
  std::vector<int64_t> shape = {-1};
  for (const int64_t size : sizes) {
    port.shape.emplace_back(size);
    shape.push_back(size);
  }
  outputs_.push_back({column.name, role, onnx_.output(value.reshape(shape), port)});
}

void OnnxTable::output(const Column& column, const RealScale& scale, const OnnxMixture& mixture,
                       const std::vector<int64_t>& sizes) {
  const std::string doc = "Of a mixture of logistic distributions, " +
                          (scale.log ? fmt::format("over asinh(value / {})", scale.log->knee)
                                     : std::string("in the table's units"));
  output(column, "weights", mixture.weights, sizes, doc);
  output(column, "locations", mixture.locations, sizes, doc);
  output(column, "scales", mixture.scales, sizes, doc);
}

OnnxModel OnnxTable::finish(const Json& objective) const {
  Json about = {{"format", kOnnxMetadataFormat}};
  about.update(view_.describe());
  if (uniform_) about["uniform"] = uniform_.name;
  for (const Output& one : outputs_) about["outputs"][one.column][one.role] = one.name;
  about["objective"] = objective;
  about.update(schema_.to_json());

  OnnxModel model = onnx_.finish();
  model.doc =
      "Predicts what follows the last event of each sequence. The metadata's key 'dew' holds JSON with the "
      "names of "
      "the inputs and outputs, each column's labels or scale, and the objective.";
  model.metadata.emplace_back("dew", to_line(about));
  return model;
}

}  // namespace dew
