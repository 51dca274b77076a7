#pragma once

#include <cmath>
#include <cstdint>

#include "backend/ops/operands.h"

// Losses for columns of a table. As with CrossEntropy, a row of weight 0 gives zeros, whatever it holds, and
// with `scale` the first operand is replaced by the gradient of scale * sum(losses).
namespace dew::op {

/// Cross-entropy with the softmax's sum estimated from some classes that all rows share. With the target's
/// logit t = hidden . target_rows, the loss is log(e^t + sum_j e^(logits_j - corrections_j)) - t, where the
/// sum leaves out the negatives that are the row's target.
struct SampledSoftmax {
  static constexpr auto kName = "sampled_softmax";
  Tensor logits;       // [rows, negatives]
  Tensor hidden;       // [rows, width], of the logits' type
  Tensor target_rows;  // like `hidden`: the head's row for each target
  Tensor targets;      // i32 [rows, 1]
  Tensor negatives;    // i32 [negatives, 1]
  Tensor corrections;  // f32 [negatives, 1]: the log of how often each is expected to be drawn
  Tensor weights;      // f32 [rows, 1]
  Tensor scale;        // f32 [1, 1]; only training samples
  Tensor losses;       // f32 [rows, 1], weighted
  Tensor d_target;     // f32 [rows, 1]: the gradient of t
  void operands(const Operands& op) {
    op.reads(hidden, target_rows, targets, negatives, corrections, weights, scale)
        .updates(logits)
        .writes(losses, d_target);
  }
};

/// The negative log-density of a mixture of logistic distributions. A row holds the components' logits, then
/// their locations, then raw scales r, for scales of kMinScale + softplus(r). Any further columns get a
/// gradient of 0. A target at or below `lowest` is censored: its likelihood is the whole mass below `lowest`.
struct LogisticMixture {
  static constexpr auto kName = "logistic_mixture";
  static constexpr int64_t kMaxComponents = 32;
  /// Keeps the density of a value that repeats exactly finite.
  static constexpr float kMinScale = 0.003F;
  Tensor parameters;  // [rows, at least 3 components]
  Tensor targets;     // f32 [rows, 1]
  Tensor weights;     // f32 [rows, 1]
  Tensor scale;       // optional f32 [1, 1]
  Tensor losses;      // f32 [rows, 1], weighted
  int64_t components = 1;
  float lowest = -INFINITY;
  void operands(const Operands& op) { op.reads(targets, weights, scale).updates(parameters).writes(losses); }
};

}  // namespace dew::op
