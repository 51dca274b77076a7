#pragma once

#include "model/encoders.h"

namespace dew {

/// What a sample should show: a class, a caption's ids, or neither.
struct Condition {
  std::optional<int64_t> label;
  std::optional<std::vector<int32_t>> caption;
};

/// A patch transformer whose norms and branches are modulated (adaLN) by the time, and by a class or a
/// caption.
class Denoiser {
 public:
  struct Conditioning {
    int64_t classes = 0;
    // Of captions.
    int64_t vocab_size = 0;
    int64_t length = 0;
    int64_t layers = 0;
  };

  Denoiser(const ParameterScope& scope, const ModelConfig& config, const Conditioning& conditioning);

  const PatchGrid& grid() const { return patches_.grid(); }
  /// The last hidden states, from which head() predicts each patch.
  Tensor operator()(Builder& graph) const;
  layers::Head head(Builder& graph) const { return pixel_head_.head(graph); }
  /// `time` runs from 0, for a clean image, to 1.
  void fill(Inputs& inputs, int64_t example, std::span<const float> noisy, double time,
            const Condition& condition) const;

 private:
  struct CaptionEncoder {
    CaptionTransformer text;
    layers::Linear out;
  };

  int64_t labels_;  // the classes, or 1 for a caption; the id after them stands for no condition
  PatchEncoder patches_;
  layers::Linear time_up_, time_down_;
  layers::Embedding label_embedding_;
  layers::Linear pixel_head_;
  std::optional<CaptionEncoder> captions_;
};

}  // namespace dew
