#pragma once

#include <optional>
#include <string>

#include "graph/builder.h"

// The building blocks of models. A layer with parameters is a class: its constructor declares them, and
// calling it adds its ops to a graph. The rest are functions.
namespace dew::layers {

/// The linear map to the logits, as one graph sees it. Its rows may be padded past `classes`.
struct Head {
  /// Some rows of a frozen `weight` that are trained. A dense weight holds copies of them, and a packed one
  /// zeros.
  struct TrainedRows {
    Tensor rows;      // [count, width]
    Tensor selector;  // [padded classes, count]: a column is 1 at its row's class
  };

  WeightMatrix weight;
  Tensor bias;  // optional
  int64_t classes = 0;
  /// The logits are z = scale (x W^T + bias), and then cap tanh(z / cap) unless the cap is 0.
  float scale = 1;
  float cap = 0;
  TrainedRows trained;  // optional
};

/// x W^T + bias
class Linear {
 public:
  struct Options {
    int64_t inputs = 0;
    int64_t outputs = 0;
    float deviation = 0;  // standard deviation of the initial weights
    bool bias = false;
    float bias_deviation = 0;
    Role role = Role::matrix;
    bool per_class = false;
    std::vector<FusedPart> parts;
    int64_t head_rows = 0;
  };

  Linear(const ParameterScope& scope, const Options& options);

  const ParameterSpec& weight() const { return weight_; }
  /// `addend` is added before the activation.
  Tensor operator()(Builder& graph, const Tensor& x, op::Activation activation = op::Activation::none,
                    const Tensor& addend = {}) const;
  Head head(Builder& graph) const;

 private:
  std::string name_;
  ParameterSpec weight_;
  std::optional<ParameterSpec> bias_;
};

class Embedding {
 public:
  struct Options {
    Shape shape;          // [entries, width]
    float deviation = 0;  // of the initial weights
    float mean = 0;
    bool per_class = false;  // so that it can be a head too
    Role role = Role::embedding;
  };

  Embedding(const ParameterScope& scope, const Options& options);

  const ParameterSpec& weight() const { return weight_; }
  Tensor operator()(Builder& graph, const Tensor& ids, const Tensor& addend = {}) const;
  Head head(Builder& graph) const { return {.weight = graph.matrix(weight_), .classes = weight_.shape.rows}; }

 private:
  std::string name_;
  ParameterSpec weight_;
};

/// The residual stream is sum + branch. The addition is deferred, to be fused with the next norm.
struct Stream {
  Tensor sum;
  Tensor branch;  // optional
};

struct NormSettings {
  op::NormKind kind = op::NormKind::rms;
  float epsilon = 1e-5F;
};

class Norm {
 public:
  Norm(const ParameterScope& scope, int64_t width, NormSettings settings);

  /// Adds the stream's branch to its sum, and returns that sum normalised.
  Tensor operator()(Builder& graph, Stream& stream) const;

 private:
  std::string name_;
  NormSettings settings_;
  ParameterSpec gain_;
  std::optional<ParameterSpec> shift_;
};

/// adaLN: x * (1 + scale) + shift, each a linear map of the example's row of `condition`. It starts as the
/// identity.
class Modulation {
 public:
  Modulation(const ParameterScope& scope, int64_t width, bool shifts);

  Tensor operator()(Builder& graph, const Tensor& x, const Tensor& condition) const;

 private:
  std::string name_;
  Linear scale_;
  std::optional<Linear> shift_;
};

/// Completes `product`, whose `b` is missing, as a linear map by `weight`.
op::Matmul linear_map(const WeightMatrix& weight, op::Matmul product);

/// Returns `x` if it has that type already.
Tensor cast(Builder& graph, const Tensor& x, DType dtype);
/// x + factor y
Tensor add(Builder& graph, const std::string& name, const Tensor& x, const Tensor& y, float factor = 1);
/// Returns `x` for a factor of 1.
Tensor scale(Builder& graph, const Tensor& x, float factor);

/// The same elements in rows of `cols`.
Tensor reshape(Builder& graph, const Tensor& x, int64_t cols);

/// activation(gate) * up, for rows of [gate, up].
Tensor gate(Builder& graph, const std::string& name, const Tensor& x, op::Activation activation);
Tensor activate(Builder& graph, const std::string& name, const Tensor& x, op::Activation activation);

/// Row r is row rows[r] of `x`.
Tensor take_rows(Builder& graph, const std::string& name, const Tensor& x, const Tensor& rows);
/// The weighted sum over each sequence of `length` rows.
Tensor pool(Builder& graph, const std::string& name, const Tensor& x, const Tensor& weights, int64_t length);
/// Row s, in f32, is the sum of the rows r of `x` with segments[r] == s. Each example has `count` segments.
Tensor segment_sum(Builder& graph, const std::string& name, const Tensor& x, const Tensor& segments,
                   int64_t count);
/// The mean over each sequence of `length` rows.
Tensor mean_pool(Builder& graph, const std::string& name, const Tensor& x, int64_t length);
/// Normalises each row to mean 0 and variance 1. No gradient flows back.
Tensor standardize(Builder& graph, const std::string& name, const Tensor& x);

/// Scales each row, which is f32, to a length of 1.
Tensor unit_length(Builder& graph, const std::string& name, const Tensor& x);

/// The identity outside training. `places` is for packed rows: see op::Dropout.
Tensor dropout(Builder& graph, const Tensor& x, float rate, const Tensor& places = {});

/// Each allocates the op's outputs. With neither gains nor angles, rope() is the identity.
Tensor rope(Builder& graph, const std::string& name, op::Rope rope);
Tensor attention(Builder& graph, const std::string& name, op::Attention attention);
/// Also allocates a KV cache of `slots` tokens, in its own pool.
Tensor cached_attention(Builder& graph, const std::string& name, op::DecodeAttention attention,
                        int64_t slots);

}  // namespace dew::layers
