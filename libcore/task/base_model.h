#pragma once

#include <string>

#include "data/mixture.h"
#include "interop/model_source.h"
#include "io/json/json.h"
#include "objective/objective.h"

// train.init_from: a run that starts from another model's weights.
namespace dew {

/// Gives a section of `given` the keys of `defaults` that it lacks.
void merge_defaults(Json& given, const char* section, const Json& defaults);

/// Returns `given` with the base's settings where it has none. Refuses a base that the settings or the data
/// do not fit. `source` names the config in errors.
Json inherit_from_base(Json given, const std::string& source, const Mixture& data);

/// An adapter is merged into its base.
Checkpoint open_to_start_from(const std::string& name);
/// LoRA needs a full model as its base.
ModelSource open_to_adapt(const std::string& name);

/// Loads the base's weights, as train.base_weights holds them. Returns a note for the user.
std::string load_base(const Checkpoint& base, const Codec& codec, const ModelConfig& model, Weights& weights);
/// The same for a new run, whose adapter takes its trained rows from the base. Prints the note.
void start_from_base(const Checkpoint& base, const Codec& codec, const ModelConfig& model, Weights& weights);

/// Refuses a model with other weights.
ModelSource open_frozen_model(const FrozenModel& wanted);
/// Reads the models that the objective keeps frozen beside its own.
void read_frozen_sets(const Objective& objective, Weights& weights);

}  // namespace dew
