#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/parameters.h"

namespace dew {

class Sharding;

struct BuildOptions {
  int64_t batch_size = 1;
  DType compute = DType::f32;
  /// Adds the backward pass, and turns dropout on.
  bool training = false;
  bool recompute = false;
  /// The maximum size of one chunk of logits.
  int64_t chunk_bytes = int64_t{64} << 20;
  /// Lets products with packed weights round their inputs likewise, and keeps the key-value cache in bf16.
  bool rounds_activations = false;
  /// Unless null, the graph gathers the parameters that it uses from their shards.
  const Sharding* sharding = nullptr;

  DType cache_type() const { return rounds_activations ? DType::bf16 : compute; }
  /// Whether the weights have a copy in the compute type. A shard is rounded only as it is sent.
  bool keeps_rounded_weights() const { return compute != DType::f32 && sharding == nullptr; }
};

/// Part of a named buffer.
struct PoolPart {
  std::string pool;
  int64_t pool_size = 0;  // of the whole buffer, in elements
  int64_t offset = 0;     // in elements
  Shape shape;
  DType dtype = DType::f32;
};

/// The weights of a linear map, [outputs, inputs], in whichever form the layout holds them.
struct WeightMatrix {
  Tensor dense;
  op::Panels packed;    // in place of `dense`
  int64_t outputs = 0;  // with any padding
  bool rounds_inputs = false;
};

/// Which version of the model's parameters a pass without gradients reads.
enum class WeightSet : uint8_t {
  current,
  average,  // their EMA; outside training, the weights already are the EMA
  base,     // without the LoRA adapter's low-rank updates
};

/// Collects values and ops into a graph. Models call the functions of layers.h, which call this.
class Builder {
 public:
  static constexpr auto kNoiseInput = "noise";

  Builder(const ParameterLayout& layout, BuildOptions options);

  const BuildOptions& options() const { return options_; }
  const ParameterLayout& layout() const { return layout_; }
  const Value& info(const Tensor& tensor) const { return graph_.values[tensor.value]; }

  int64_t op_count() const { return std::ssize(graph_.ops); }

  /// Has `example_shape` for each example of the batch.
  Tensor batch_input(const std::string& name, DType dtype, Shape example_shape);
  /// Its shape does not depend on the batch size.
  Tensor fixed_input(const std::string& name, DType dtype, Shape shape);
  Tensor constant(const std::string& name, Shape shape, std::span<const float> values);
  Tensor pooled(const std::string& name, const PoolPart& part);
  /// Throws unless the layout has it in that shape. `master` asks for f32 in place of the compute type.
  Tensor parameter(const ParameterSpec& spec, bool master = false);
  Tensor parameter(const std::optional<ParameterSpec>& spec, bool master = false) {
    return spec ? parameter(*spec, master) : Tensor{};
  }
  WeightMatrix matrix(const ParameterSpec& spec);

  /// A value with as many rows as `model`, at any batch size.
  Tensor value(const std::string& name, const Tensor& model, int64_t cols, DType dtype);
  Tensor value_like(const std::string& name, const Tensor& model);
  Tensor batch_value(const std::string& name, DType dtype, Shape example_shape);
  Tensor fixed_value(const std::string& name, DType dtype, Shape shape);
  Tensor slice(const Tensor& tensor, int64_t first_row, int64_t rows);
  /// The same elements in rows of `cols`. `tensor` is no slice, and no gradient flows back.
  Tensor reshaped(const Tensor& tensor, int64_t cols);
  /// Keeps a value for the host to download.
  Tensor output(const Tensor& tensor);

  /// The input that seeds dropout, and an id that is unique to each dropout in this graph.
  Tensor noise();
  uint64_t next_site() { return sites_++; }

  /// Adds a differentiable op.
  void forward(const Op& op);
  /// Adds an op that gradients do not flow through.
  void emit(const Op& op);
  /// Adds the rows of `d_out` to `d_bias`: within the op that wrote `d_out` if that can, to save a pass over
  /// it.
  void emit_bias_gradient(const Tensor& d_out, const Tensor& d_bias);
  /// A custom derivative for a `result` of emit(): the backward pass calls `backward` with its gradient.
  void set_backward(const Tensor& result, std::function<void(const Tensor&)> backward);
  /// Activation checkpointing: with options().recompute, the backward pass recomputes what `build` computes.
  /// With `always`, it does so in any case. Only what a backward op reads is recomputed.
  void recomputable(FunctionRef<void()> build, bool always = false);

  /// What `build` computes has neither dropout nor gradients: a teacher's pass, or a reference model's.
  void without_gradients(WeightSet weights, FunctionRef<void()> build);
  WeightSet weight_set() const { return weight_set_; }

  /// Whether this value depends on a trainable parameter.
  bool needs_gradient(const Tensor& tensor) const { return tensor && notes_[tensor.value].needs_gradient; }
  /// A value's gradient so far; for a parameter, its part of the gradient buffer. May be absent.
  Tensor gradient(const Tensor& tensor) const;
  void add_gradient(const Tensor& tensor, const Tensor& contribution);
  /// For a value that emit() made from parameters: `pass_on` takes each contribution to its gradient, and
  /// emits the ops that add it to theirs. Does nothing unless the graph is for training.
  void divert_gradient(const Tensor& tensor, std::function<void(const Tensor&)> pass_on);

  /// Adds the backward pass from the gradients given so far, and returns the graph.
  Graph finish();

 private:
  struct ValueNotes {
    bool needs_gradient = false;
    int32_t original = -1;  // differs for a recomputed copy, whose gradient is its original's
    Tensor gradient;
  };
  struct Step {
    Op op;
    int region = 0;                  // of recomputation; 0 is none
    std::function<void()> backward;  // in place of the op's
  };

  const Parameter& find(const ParameterSpec& spec) const;
  Tensor add(Value value);
  Tensor add_input(Value value);
  Tensor pooled_part_of(const Parameter& parameter, const std::string& name, const PoolPart& part);
  void recompute(std::span<Step> region);
  void differentiate_tape();

  const ParameterLayout& layout_;
  BuildOptions options_;
  Graph graph_;
  std::vector<ValueNotes> notes_;
  std::vector<Step> tape_;
  std::map<int32_t, std::function<void(const Tensor&)>> diversions_;
  Tensor noise_;
  uint64_t sites_ = 0;
  int regions_ = 0;
  int open_region_ = 0;
  WeightSet weight_set_ = WeightSet::current;
};

}  // namespace dew
