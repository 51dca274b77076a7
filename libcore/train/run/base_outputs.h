#pragma once

#include "train/eval/suites.h"
#include "train/trainer.h"

namespace dew {

/// Gives an objective that needs them its BaseOutputs, for every split that the run reads. They are kept in
/// the run's folder, so each is computed once. Unless `model` still `holds_base`, any that are missing are
/// computed from a copy of the base, which is freed before the gradients are allocated. May throw a Stop.
void provide_base_outputs(const TrainingJob& job, const Suites& suites, Model& model, bool holds_base);

}  // namespace dew
