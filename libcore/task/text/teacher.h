#pragma once

#include <memory>

#include "data/mixture.h"
#include "io/json/json.h"
#include "objective/objective.h"

// objective.teacher: the model that a run distils.
namespace dew {

/// Gives a new run's config its teacher's settings, formats and hash, so that reading the config needs no
/// teacher. Refuses one that cannot read the data.
void record_teacher(Json& given, const Mixture& data);

std::unique_ptr<Objective> read_distill_objective(Settings& settings, const ModelConfig& model,
                                                  const Dataset& dataset);

}  // namespace dew
