#pragma once

#include <limits>
#include <span>
#include <vector>

#include "infer/generate/request.h"

namespace dew {

/// Stands for minus infinity, since the sampler needs finite logits.
constexpr float kForbiddenLogit = std::numeric_limits<float>::lowest();

/// Applies the model's LogitRules, as transformers' logits processors do. `ids` are the prompt and the output
/// so far. Returns `logits` if there are no rules, and otherwise a span of `memory`.
std::span<const float> apply_logit_rules(const LanguageModel& model, const Request& request,
                                         std::span<const TokenId> ids, std::span<const float> logits,
                                         std::vector<float>& memory);

}  // namespace dew
