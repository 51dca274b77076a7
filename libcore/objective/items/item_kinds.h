#pragma once

#include "objective/items/item_objective.h"

namespace dew {

/// The default of objective.kind.
const char* usual_objective(const ItemSchema& schema);

/// What the schema decides about the model.
DataShape data_shape(const ItemSchema& schema, int64_t context = 0);

std::unique_ptr<ItemObjective> read_item_objective(Settings& settings, const ModelConfig& model,
                                                   const ItemSchema& schema);

}  // namespace dew
