#pragma once

#include "checkpoint/checkpoint.h"
#include "task/recipe.h"

// What a run on items takes from its base, unless its config says otherwise.
namespace dew {

/// Keys of `objective`. `kind` is null where the config gives none.
Json inherited_objective(const Json& kind, const Checkpoint& base, const ItemSchema& data);

/// For a published encoder as the base, and for embedders and decision models. `given` has the base's
/// `model`.
std::optional<Recipe> encoder_recipe(const Json& given, const ItemSchema& data);

}  // namespace dew
