#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace dew {

/// A task's defaults for fine-tuning. docs/performance.md has the measurements behind them.
struct Recipe {
  static constexpr double kMeasuredWidth = 576;
  static constexpr int64_t kMaxExamplesPerStep = 64;

  /// Above 0 where Muon is the default.
  double muon_lr = 0;
  /// AdamW's rate for every weight of a model of kMeasuredWidth. Wider models take less, in proportion.
  double full_lr = 0;
  /// The same for an adapter, whose rate falls only as the square root for wider models.
  double lora_lr = 0;
  /// The rate of a new head. 0 where the head is the base's own.
  double head_lr = 0;
  double epochs = 0;
  /// The batch size is this times the square root of the number of examples.
  double batch_factor = 0;
  /// Whether norms and biases train at the rate of the base's matrices, and not at head_lr.
  bool vectors_use_base_lr = false;
  /// Where `epochs` come to fewer steps than this, there are more of them, up to `max_epochs`.
  double min_steps = 0;
  double max_epochs = 0;
  int64_t min_batch = 1;

  int64_t examples_per_step(int64_t examples) const {
    return std::clamp<int64_t>(std::llround(batch_factor * std::sqrt(static_cast<double>(examples))),
                               std::min(min_batch, examples), kMaxExamplesPerStep);
  }
};

}  // namespace dew
