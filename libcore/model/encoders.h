#pragma once

#include "model/text_transformer.h"

// How an image or a text enters a transformer. Each encoder declares its graph's inputs, and fills them.
namespace dew {

class PatchEncoder {
 public:
  /// A graph's input of `length` patches for each image: all of them, or some.
  struct Input {
    std::string name;
    int64_t length = 0;
  };

  PatchEncoder(const ParameterScope& scope, const ModelConfig& config);

  const PatchGrid& grid() const { return grid_; }
  /// With any class token, which comes first.
  int64_t length() const { return transformer_.config().context; }
  Input all_patches() const { return {"patches", length()}; }

  /// The normalised last hidden states, [examples * input.length, width].
  Tensor operator()(Builder& graph, const Input& input, const Tensor& condition = {}) const;
  /// Their mean, [examples, width].
  Tensor pooled(Builder& graph) const;

  /// `patches` holds the whole image. `shown` lists the ones to copy; empty means all.
  void fill(Inputs& inputs, int64_t example, const Input& input, std::span<const float> patches,
            std::span<const int32_t> shown = {}) const;

 private:
  /// GPU matmuls are faster with a multiple of 8.
  int64_t features() const { return grid_.is_published() ? grid_.values() : round_up(grid_.values(), 8); }
  Tensor with_class_token(Builder& graph, const Tensor& embedded) const;

  PatchGrid grid_;
  Transformer transformer_;
  layers::Linear patch_embedding_;
  std::optional<layers::Embedding> class_token_;
};

/// Reads up to `length` ids in both directions, and gives the mean of their last hidden states.
class CaptionTransformer {
 public:
  CaptionTransformer(const ParameterScope& scope, const ModelConfig& config, int64_t length);

  /// [examples, width]. No ids give zeros.
  Tensor operator()(Builder& graph) const;
  void fill(Inputs& inputs, int64_t example, std::span<const int32_t> ids) const;

 private:
  std::string pooled_name_;
  int64_t length_;
  TextTransformer transformer_;
};

/// The weights that a published model or the base of an adapter has, in checkpoint order: those of a language
/// model, or of an encoder of patches.
std::vector<ParameterSpec> trunk_parameters(const ModelConfig& config);

}  // namespace dew
