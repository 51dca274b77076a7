#pragma once

#include "interop/peft/peft_config.h"
#include "interop/peft/peft_rows.h"

namespace dew {

/// Finds the place in `base` of each tensor in an adapter's `file`, for a tokenizer of `ids` ids. Refuses a
/// tensor that has none, or another shape. Reads no factor.
PeftEdits read_peft_edits(const Path& file, const PeftConfig& config, const ModelSource& base, int64_t ids);

}  // namespace dew
