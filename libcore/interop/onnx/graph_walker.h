#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "interop/onnx/onnx_builder.h"

namespace dew {

/// What a forward graph reads.
struct OnnxSources {
  std::span<const float> weights;           // the pool of master weights, which must outlive the model
  OnnxValue batch;                          // a scalar: the number of examples
  std::map<std::string, OnnxValue> inputs;  // by the graph's names: matrices, with i64 in place of i32
};

/// Writes an f32 graph as ONNX nodes, op by op, and returns the `wanted` outputs, each [rows, cols]. Unless
/// the graph has a Fill, its inputs may have fewer rows for each example than it was built for: attention and
/// pooling then work on that length. Throws, naming the op, for one that it cannot write.
std::vector<OnnxValue> write_graph(OnnxBuilder& onnx, const Graph& graph, const OnnxSources& sources,
                                   std::span<const Tensor> wanted);

}  // namespace dew
