#pragma once

#include "data/mixture.h"
#include "task/recipe.h"

namespace dew {

/// Gives a fine-tune's config a train.pack whose windows hold about one step's conversations, or one rank's
/// share of them. Returns the number of conversations, and of the windows of text that are mixed in.
int64_t choose_chat_packing(Json& given, const Mixture& data, const Recipe& recipe, int64_t ranks);
/// The same for preference pairs.
int64_t choose_pair_packing(Json& given, const Mixture& data, const Recipe& recipe, int64_t ranks);

}  // namespace dew
