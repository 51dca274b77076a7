#pragma once

#include "train/config/config.h"
#include "train/run/experiment.h"
#include "train/run/run_checkpoints.h"
#include "train/trainer.h"

namespace dew {

/// Initialises a new run's weights, and copies its base's over them. Returns the base if the run trains an
/// adapter.
std::optional<OpenBase> initialize_weights(const TrainingJob& job, Model& model);

/// Finds an adapter's base again and reads the frozen weights, which its checkpoints lack.
OpenBase reload_base(const TrainingJob& job, const Experiment& experiment, const BaseModel& wanted,
                     Model& model);

/// Where the base is a checkpoint of another run, keeps that run's retention from removing it. Returns the
/// base's path: that of a copy in `run`, if the other run cannot be written to.
std::string secure_base(const BaseModel& base, const RunFolder& run);

}  // namespace dew
