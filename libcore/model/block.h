#pragma once

#include "model/lora/lora_layers.h"
#include "model/model_config.h"

namespace dew {

/// What each token attends to: the tokens of its own sequence or, for decoding, a key-value cache.
struct AttentionInputs {
  Tensor positions;    // i32 [tokens, 1]: the place in the sequence, or in the grid of patches
  int64_t length = 0;  // of every sequence; with a cache, the maximum sequence length
  bool causal = true;
  Tensor bounds;   // optional i32 [tokens, 2]: each token attends only to [first, end), its own document
  Tensor extents;  // optional, where `bounds` is narrower than the document, whose length LongRoPE needs
  Tensor places;   // optional, in packed training: see op::Dropout

  int64_t cache_slots = 0;  // tokens that the cache holds over all sequences; 0 for no cache
  Tensor cache_starts;      // i32 [tokens, 1]: the first cache slot of each token's sequence

  /// If not 0, layers with a sliding window have a smaller cache, in which a sequence takes at most this many
  /// slots.
  int64_t ring = 0;
  int64_t ring_slots = 0;
  Tensor ring_starts;
};

/// See op::Rope.
struct RopeTable {
  Tensor angles;  // absent in a layer without RoPE
  int64_t short_length = 0;
};

class SelfAttention {
 public:
  SelfAttention(const ParameterScope& scope, const ModelConfig& config, int64_t window);

  Tensor operator()(Builder& graph, const Tensor& x, const AttentionInputs& inputs,
                    const RopeTable& rope) const;

 private:
  std::string name_;
  op::Heads heads_;
  float epsilon_;
  bool norms_projection_;
  int64_t window_;
  op::Scoring scoring_;
  LoraLinear qkv_;
  std::optional<ParameterSpec> q_norm_, k_norm_;
  LoraLinear out_;
};

class Mlp {
 public:
  Mlp(const ParameterScope& scope, const ModelConfig& config);

  Tensor operator()(Builder& graph, const Tensor& x) const;

 private:
  std::string name_;
  op::Activation activation_;
  bool gated_;
  bool is_adapted_;
  LoraLinear up_, down_;
};

/// A norm of the residual stream, followed by adaLN in a conditioned model.
class StreamNorm {
 public:
  StreamNorm(const ParameterScope& scope, const ModelConfig& config);

  Tensor operator()(Builder& graph, layers::Stream& stream, const Tensor& condition) const;

 private:
  layers::Norm norm_;
  std::optional<layers::Modulation> modulation_;
};

class Block {
 public:
  struct Inputs {
    const AttentionInputs& attention;
    RopeTable rope;
    Tensor condition;  // [examples, width], in a conditioned model
  };

  Block(const ParameterScope& scope, const ModelConfig& config, const LayerConfig& layer);

  void operator()(Builder& graph, layers::Stream& stream, const Inputs& inputs) const;

 private:
  /// What follows a branch, before it is added to the stream.
  struct BranchOutput {
    BranchOutput(const ParameterScope& scope, const ModelConfig& config);

    std::optional<layers::Norm> norm;  // or layer scale
    std::optional<layers::Modulation> gate;
  };

  void residual(Builder& graph, layers::Stream& stream, const Inputs& inputs, const StreamNorm& norm,
                FunctionRef<Tensor(const Tensor&)> branch, const BranchOutput& output) const;

  NormPlacement norms_;
  bool is_parallel_;
  float residual_scale_;
  float dropout_;
  StreamNorm attention_norm_;
  SelfAttention attention_;
  StreamNorm mlp_norm_;
  Mlp mlp_;
  BranchOutput attention_output_, mlp_output_;
};

/// The projections of a block that LoRA can adapt, named as in train.lora.targets.
std::vector<std::string> lora_targets(const ModelConfig& config);

}  // namespace dew
