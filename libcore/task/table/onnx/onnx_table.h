#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/weights.h"
#include "task/table/onnx/onnx_reals.h"
#include "task/table/onnx/onnx_view.h"

namespace dew {

/// What the ONNX files of all models of tables share: their inputs, the names of outputs, and the metadata.
class OnnxTable {
 public:
  using GraphInputs = std::map<std::string, OnnxValue>;

  /// The schema and the weights must outlive it.
  OnnxTable(const TableSchema& schema, Weights& weights, std::span<const size_t> columns,
            OnnxView::Options view);

  OnnxBuilder& onnx() { return onnx_; }
  const OnnxView& view() const { return view_; }

  void add_uniform_input(size_t targets);
  /// What `draw` makes of a target's shares in that input, which are [batch, 1] and strictly between 0 and 1.
  /// Without the input, and where it has NaN, the result is `central`.
  OnnxValue choose(size_t target, const OnnxValue& central,
                   FunctionRef<OnnxValue(const OnnxValue&)> draw) const;

  /// Writes the forward graph that `build` makes, for `batch` examples, and returns what `build` does.
  std::vector<OnnxValue> run(const OnnxValue& batch, GraphInputs inputs,
                             FunctionRef<std::vector<Tensor>(Builder&)> build);

  /// Adds the output COLUMN.ROLE, of [batch, sizes...].
  void output(const Column& column, const std::string& role, const OnnxValue& value,
              const std::vector<int64_t>& sizes, const std::string& doc);
  void output(const Column& column, const RealScale& scale, const OnnxMixture& mixture,
              const std::vector<int64_t>& sizes);

  /// This table must outlive the model.
  OnnxModel finish(const Json& objective) const;

 private:
  struct Output {
    std::string column, role, name;
  };

  const TableSchema& schema_;
  const ParameterLayout& layout_;
  HostView weights_;
  OnnxBuilder onnx_;
  OnnxView view_;
  OnnxValue uniform_;  // optional
  std::vector<Output> outputs_;
};

}  // namespace dew
