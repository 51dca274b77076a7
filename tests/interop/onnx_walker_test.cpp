#include <algorithm>

#include "graph/layers.h"
#include "interop/onnx/graph_walker.h"
#include "interop/onnx/onnx_file.h"
#include "support/catch.h"

// tests/interop/onnx_check.py compares what the nodes compute.
namespace dew::test {
namespace {

/// Of a graph whose one input is "x", [examples, 4].
OnnxModel walked(OnnxBuilder& onnx, const ParameterLayout& layout, std::span<const float> weights,
                 FunctionRef<Tensor(Builder&, const Tensor&)> build) {
  Builder graph(layout, {});
  const Tensor wanted = graph.output(build(graph, graph.batch_input("x", DType::f32, {1, 4})));
  const OnnxValue x = onnx.input({"x", OnnxType::f32, {"batch", 4}});
  const OnnxSources sources{weights, x.size(0), {{"x", x}}};
  onnx.output(write_graph(onnx, graph.finish(), sources, std::span(&wanted, 1))[0], {.name = "x"});
  return onnx.finish();
}

TEST_CASE("onnx: a weight that two ops share is stored once and no name is used twice", "[onnx]") {
  std::vector<ParameterSpec> specs;
  const layers::Linear shared(ParameterScope(specs) / "shared", {.inputs = 4, .outputs = 4});
  const layers::Linear unused(ParameterScope(specs) / "unused", {.inputs = 4, .outputs = 4});
  const ParameterLayout layout(specs, 1);
  const std::vector<float> weights(layout.size());
  OnnxBuilder onnx;
  const OnnxModel model = walked(onnx, layout, weights, [&](Builder& graph, const Tensor& x) {
    return shared(graph, shared(graph, x));
  });
  REQUIRE(model.initializers.size() == 1);
  CHECK(model.initializers[0].name == "shared.weight");
  CHECK(std::ranges::count(model.nodes, "Gemm", &OnnxNode::op) == 2);
  CHECK(model.outputs.at(0).name == "x_");
}

TEST_CASE("onnx: an op that cannot be written is named", "[onnx]") {
  const ParameterLayout layout({}, 1);
  const auto modulated = [](Builder& graph, const Tensor& x) {
    const Tensor out = graph.value_like("conditioned", x);
    graph.emit(op::Modulate{.x = x, .scale = x, .out = out});
    return out;
  };
  OnnxBuilder onnx;
  CHECK_THROWS_WITH(walked(onnx, layout, {}, modulated),
                    "conditioned: the op modulate cannot be written as ONNX");
}

TEST_CASE("onnx: more weights than a file holds are refused", "[onnx]") {
  CHECK_THROWS_WITH(require_onnx_export("huge", int64_t{1} << 29),
                    contains("huge: is too large") && contains("2 GiB"));
}

}  // namespace
}  // namespace dew::test
