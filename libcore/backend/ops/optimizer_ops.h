#pragma once

#include <cstdint>

#include "backend/ops/operands.h"

// The ops of a weight update. What changes from step to step is in tensors, not in settings, so that a
// captured program stays valid. Weights, gradients and moments are f32, of one shape.
namespace dew::op {

/// The values that the host sets for each step, held in an f32 [1, kWidth] tensor.
struct StepScalars {
  static constexpr int64_t kWidth = 3;
  float rate_scale = 1;         // the schedule's multiplier of each peak learning rate
  float first_correction = 1;   // 1 / (1 - beta1^step)
  float second_correction = 1;  // 1 / (1 - beta2^step)
};

/// Clip's result for a step, held in an f32 [1, kWidth] tensor that starts as zeros.
struct GradientCheck {
  static constexpr int64_t kWidth = 3;
  float gradient_scale = 0;
  float gradient_norm = 0;
  /// How many steps in a row have been skipped. While it is not 0, update ops change nothing at all, so the
  /// host can find out late and still have the weights from before the first bad step.
  float skipped = 0;
};

/// gradient_norm = sqrt(squares); gradient_scale = min(1, max_norm / (gradient_norm + 1e-6)), or 1 where
/// max_norm is 0. Skips this step, and so every later one, if the norm or the loss is not finite.
struct Clip {
  static constexpr auto kName = "clip";
  Tensor squares;  // f32 [1, 1]: the sum of the squared gradients
  Tensor loss;     // f32 [1, 1]
  Tensor check;
  float max_norm = 0;
  void operands(const Operands& op) { op.reads(squares, loss).updates(check); }
};

/// PyTorch's AdamW on the scaled gradients, at rate * rate_scale. Leaves the gradients at zero.
struct AdamW {
  static constexpr auto kName = "adamw";
  Tensor weights, gradients, first_moment, second_moment;
  Tensor rounded;  // optional bf16: receives the new weights
  Tensor scalars, check;
  float rate = 0;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
  float weight_decay = 0;
  void operands(const Operands& op) {
    op.reads(scalars, check).updates(weights, gradients, first_moment, second_moment, rounded);
  }
};

/// AdamW on those rows of a table whose gradient is not all zeros. The other rows and their moments stay as
/// they are, as with PyTorch's SparseAdam.
struct SparseAdamW {
  static constexpr auto kName = "sparse_adamw";
  AdamW adamw;  // on tensors of [entries, width]
  Tensor rows;  // optional i32 [count, 1]: only these rows are looked at
  Tensor mask;  // f32 [count, 1], present with `rows`: 0 for a slot to ignore. The others' rows are distinct
  void operands(const Operands& op) { adamw.operands(op.reads(rows, mask)); }
};

/// With g the scaled gradient: momentum = beta momentum + g; direction = g + beta momentum (Nesterov).
/// Leaves the gradients at zero. In a skipped step the direction is 0.
struct MuonMomentum {
  static constexpr auto kName = "muon_momentum";
  Tensor gradients, momentum, check;
  Tensor direction;  // of the compute type
  float beta = 0.95F;
  void operands(const Operands& op) { op.reads(check).updates(gradients, momentum).writes(direction); }
};

/// Divides each of `batch` stacked matrices by its Frobenius norm + 1e-7.
struct Normalize {
  static constexpr auto kName = "normalize";
  Tensor x, out;
  int64_t batch = 1;
  void operands(const Operands& op) { op.reads(x).writes(out); }
};

/// With r = rate * rate_scale: weights = weights * (1 - r weight_decay) - r shape_scale direction.
struct MuonApply {
  static constexpr auto kName = "muon_apply";
  Tensor weights;
  Tensor rounded;    // optional bf16: receives the new weights
  Tensor direction;  // of the compute type
  Tensor scalars, check;
  float rate = 0;
  float shape_scale = 1;
  float weight_decay = 0;
  void operands(const Operands& op) { op.reads(direction, scalars, check).updates(weights, rounded); }
};

}  // namespace dew::op
