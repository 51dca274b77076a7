#pragma once

#include <optional>

#include "base/rounding.h"
#include "checkpoint/checkpoint.h"

namespace dew {

/// The key under which a config's `huggingface` section keeps the fewest bits in the GGUF file that the model
/// came from. Fine-tuning, merging and copying pass it on.
constexpr auto kQuantisedBitsKey = "quantised_bits";

/// Chooses the rounding for a model that may have been tuned from a quantised base. The model must outlive
/// it.
class RoundingChoice {
 public:
  explicit RoundingChoice(const Checkpoint& model);

  /// For one of its tensors, in a format of `bits`.
  Rounding of(const TensorEntry& tensor, int bits) const;

 private:
  const Checkpoint& model_;
  std::optional<int> base_bits_;
};

}  // namespace dew
