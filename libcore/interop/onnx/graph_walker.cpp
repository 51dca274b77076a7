#include "interop/onnx/graph_walker.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "base/error.h"
#include "graph/parameters.h"

namespace dew {
namespace {

OnnxValue activated(const OnnxValue& x, op::Activation activation) {
  using enum op::Activation;
  switch (activation) {
    case none: return x;
    case relu: return x.apply("Relu");
    case tanh: return x.apply("Tanh");
    case sigmoid: return x.apply("Sigmoid");
    case silu: return x * x.apply("Sigmoid");
    case gelu_erf: return x * ((x / std::numbers::sqrt2).apply("Erf") + 1.0) * 0.5;
    case gelu: break;
  }
  const OnnxValue inner = (x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi);
  return x * (inner.apply("Tanh") + 1.0) * 0.5;
}

OnnxValue rms_normalized(const OnnxValue& x, const OnnxValue& gain, float epsilon) {
  return x / ((x * x).reduce("ReduceMean") + epsilon).apply("Sqrt") * gain;
}

/// `x` is [rows, heads, dim], and `angles` [rows, 1, rotated]: cosines and then sines.
OnnxValue rotated(const OnnxValue& x, const OnnxValue& angles, int64_t rotated_dim, int64_t dim) {
  const auto halves = [half = rotated_dim / 2](const OnnxValue& whole) {
    return std::pair{whole.slice(2, 0, half), whole.slice(2, half, 2 * half)};
  };
  const auto [first, second] = halves(x);
  const auto [cosines, sines] = halves(angles);
  std::vector parts = {first * cosines - second * sines, second * cosines + first * sines};
  if (rotated_dim < dim) parts.push_back(x.slice(2, rotated_dim, dim));
  return concat(parts, 2);
}

class GraphWalker {
 public:
  GraphWalker(OnnxBuilder& onnx, const Graph& graph, const OnnxSources& sources)
      : onnx_(onnx), graph_(graph), sources_(sources), values_(graph.values.size()) {}

  void walk() {
    for (const Op& op : graph_.ops) {
      current_ = fmt::format("{}: the op {}", graph_.result_name(op), name_of(op));
      onnx_.set_scope(graph_.result_name(op));
      std::visit([&](const auto& typed) { write(typed); }, op);
    }
    onnx_.set_scope("");
  }

  OnnxValue get(const Tensor& tensor) const { return value_at(tensor.value); }

 private:
  [[noreturn]] void refuse(std::string_view what) const {
    throw DataError("{}{} cannot be written as ONNX", current_, what);
  }

  OnnxValue value_at(int32_t index) const {
    const Value& value = graph_.values[index];
    if (values_[index]) return values_[index];
    if (value.storage == Storage::slice) return part_of(value);
    if (value.storage == Storage::input && sources_.inputs.contains(value.name))
      return sources_.inputs.at(value.name);
    const std::vector shape = {value.shape.rows, value.shape.cols};
    if (value.storage == Storage::constant) return onnx_.constant(shape, OnnxType::f32, value.constant);
    if (value.pool != pools::kWeights) refuse(", which reads " + value.name + ",");
    return onnx_.weights(value.name, shape,
                         sources_.weights.subspan(value.offset / sizeof(float), value.shape.size()));
  }

  /// The base in another shape, or some rows of a base whose size is fixed.
  OnnxValue part_of(const Value& slice) const {
    const Value& base = graph_.values[slice.base];
    OnnxValue part = value_at(slice.base);
    if (slice.shape.size() < base.shape.size()) {
      if (base.example_rows > 0) refuse(" on a part of the batch");
      const int64_t first = slice.offset / size_of(slice.dtype);
      part = part.reshape({-1}).slice(0, first, first + slice.shape.size());
    }
    return part.reshape({-1, slice.shape.cols});
  }

  void set(const Tensor& tensor, OnnxValue value) {
    if (graph_.values[tensor.value].storage == Storage::slice) refuse(" into a slice");
    values_[tensor.value] = std::move(value);
  }

  /// `x` has the rows of `like`, which are sequences of `length`. Returns it as [sequences, length,
  /// sizes...].
  OnnxValue by_sequence(const OnnxValue& x, const Tensor& like, int64_t length,
                        std::vector<int64_t> sizes) const {
    if (graph_.values[like.value].example_rows != length) refuse(" on parts of an example");
    sizes.insert(sizes.begin(), -1);
    return x.apply("Reshape", {concat({sources_.batch.unsqueeze(0), onnx_.integers(sizes)}, 0)});
  }

  void write(const auto& /*other*/) { refuse(""); }

  void write(const op::Fill& op) {
    const auto size = [&](int64_t count) { return sources_.batch.like(static_cast<double>(count)); };
    const int64_t example_rows = graph_.values[op.out.value].example_rows;
    const OnnxValue rows = example_rows > 0 ? sources_.batch * size(example_rows) : size(op.out.rows);
    set(op.out, onnx_.scalar(op.value, OnnxType::f32).expand({rows, size(op.out.cols)}));
  }

  void write(const op::Copy& op) { set(op.out, get(op.x)); }

  void write(const op::Axpby& op) {
    const OnnxValue first = get(op.x) * op.alpha;
    set(op.out, op.beta == 0 ? first : first + get(op.y) * op.beta);
  }

  void write(const op::Matmul& op) {
    if (op.packed || op.batch > 1) refuse(op.packed ? " with packed weights" : " on a stack of matrices");
    std::vector operands = {get(op.b)};
    if (op.bias) operands.push_back(get(op.bias));
    OnnxValue sum = get(op.a).apply(
        "Gemm", operands,
        {{"alpha", op.alpha}, {"transA", int64_t{op.transpose_a}}, {"transB", int64_t{op.transpose_b}}});
    if (op.addend) sum = sum + get(op.addend) * op.beta;
    set(op.out, activated(sum, op.activation));
  }

  void write(const op::Gather& op) {
    if (op.packed) refuse(" with packed weights");
    const OnnxValue rows = get(op.table).gather(get(op.ids).reshape({-1}));
    set(op.out, op.addend ? rows + get(op.addend) : rows);
  }

  void write(const op::Norm& op) {
    OnnxValue x = get(op.x);
    if (op.residual) set(op.sum, x = x + get(op.residual));
    if (op.kind == op::NormKind::layer) x = x - x.reduce("ReduceMean");
    x = op.kind == op::NormKind::none ? x * get(op.gain) : rms_normalized(x, get(op.gain), op.epsilon);
    set(op.out, op.shift ? x + get(op.shift) : x);
  }

  void write(const op::Activate& op) {
    const OnnxValue x = get(op.x);
    if (!op.gated) return set(op.out, activated(x, op.activation));
    const int64_t width = op.out.cols;
    set(op.out, activated(x.slice(1, 0, width), op.activation) * x.slice(1, width, 2 * width));
  }

  /// The queries, keys or values of packed rows: [rows, count * dim].
  OnnxValue heads_of(const Tensor& qkv, int64_t offset, int64_t count, int64_t dim) const {
    return get(qkv).slice(1, offset, offset + count * dim);
  }

  OnnxValue angles_of(const op::Rope& op) const {
    OnnxValue rows = get(op.positions);
    if (op.short_length > 0) {
      const auto limit = static_cast<double>(op.short_length);
      const OnnxValue lengths = get(op.bounds).slice(1, 1, 2) - get(op.bounds).slice(1, 0, 1);
      rows = where(lengths >= limit + 1, rows + limit, rows);
    }
    return get(op.angles).gather(rows);
  }

  void write(const op::Rope& op) {
    const op::Heads& heads = op.heads;
    const auto turned = [&](int64_t offset, int64_t count, const Tensor& gain) {
      OnnxValue x = heads_of(op.qkv, offset, count, heads.dim);
      if (gain) x = rms_normalized(x.reshape({0, -1, gain.cols}), get(gain), op.epsilon);
      if (op.angles) x = rotated(x.reshape({0, count, heads.dim}), angles_of(op), op.angles.cols, heads.dim);
      return x.reshape({0, count * heads.dim});
    };
    set(op.out, concat({turned(0, heads.query, op.q_gain), turned(heads.key_offset(0), heads.kv, op.k_gain),
                        heads_of(op.qkv, heads.value_offset(0), heads.kv, heads.dim)},
                       1));
  }

  /// Which keys each query sees, to broadcast over [sequences, kv heads, group, queries, keys]. Absent where
  /// it sees all.
  OnnxValue visible_keys(const op::Attention& op, const OnnxValue& length) const {
    const OnnxValue keys = onnx_.range(length);
    const OnnxValue distance = keys.unsqueeze(1) - keys;
    OnnxValue visible;
    const auto require = [&](const OnnxValue& condition) {
      visible = visible ? visible & condition : condition;
    };
    if (op.causal) require(distance >= 0.0);
    if (op.window > 0) require(distance.apply("Abs") < static_cast<double>(op.window));
    if (op.bounds) {
      const OnnxValue bounds =
          by_sequence(get(op.bounds), op.bounds, op.length, {1, 1, 2}).transpose({0, 2, 3, 1, 4});
      require(keys >= bounds.slice(4, 0, 1));
      require(keys < bounds.slice(4, 1, 2));
    }
    return visible;
  }

  void write(const op::Attention& op) {
    const op::Heads& heads = op.heads;
    // [sequences, length, kv heads, group, dim]
    const auto grouped = [&](int64_t offset, int64_t group) {
      const OnnxValue part = heads_of(op.qkv, offset, heads.kv * group, heads.dim);
      return by_sequence(part, op.qkv, op.length, {heads.kv, group, heads.dim});
    };
    const OnnxValue queries = grouped(0, heads.group()).transpose({0, 2, 3, 1, 4});
    const OnnxValue keys = grouped(heads.key_offset(0), 1).transpose({0, 2, 3, 4, 1});
    const OnnxValue values = grouped(heads.value_offset(0), 1).transpose({0, 2, 3, 1, 4});

    OnnxValue scores = queries.apply("MatMul", {keys}) * op.scoring.scale_for(heads);
    if (op.scoring.cap > 0) scores = (scores / op.scoring.cap).apply("Tanh") * op.scoring.cap;
    const OnnxValue visible = visible_keys(op, get(op.qkv).size(0) / sources_.batch);
    // Not minus infinity, which would make NaN of a query that sees no key.
    if (visible) scores = where(visible, scores, std::numeric_limits<float>::lowest());
    const OnnxValue shares = visible ? where(visible, scores.softmax(), 0.0) : scores.softmax();
    set(op.out,
        shares.apply("MatMul", {values}).transpose({0, 3, 1, 2, 4}).reshape({-1, heads.query_width()}));
  }

  void write(const op::Pool& op) {
    if (op.length == 1) return set(op.out, get(op.x) * get(op.weights));
    const OnnxValue weights = by_sequence(get(op.weights), op.weights, op.length, {1}).transpose({0, 2, 1});
    const OnnxValue rows = by_sequence(get(op.x), op.x, op.length, {op.x.cols});
    set(op.out, weights.apply("MatMul", {rows}).reshape({-1, op.x.cols}));
  }

  OnnxBuilder& onnx_;
  const Graph& graph_;
  const OnnxSources& sources_;
  std::vector<OnnxValue> values_;  // what ops have written so far, by the graph's index
  std::string current_;            // the op being written, for errors
};

}  // namespace

std::vector<OnnxValue> write_graph(OnnxBuilder& onnx, const Graph& graph, const OnnxSources& sources,
                                   std::span<const Tensor> wanted) {
  GraphWalker walker(onnx, graph, sources);
  walker.walk();
  std::vector<OnnxValue> results;
  results.reserve(wanted.size());
  for (const Tensor& tensor : wanted) results.push_back(walker.get(tensor));
  return results;
}

}  // namespace dew
