#include "train/run/starting_weights.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "checkpoint/derived.h"
#include "interop/adapter.h"
#include "task/base_model.h"
#include "train/step/moving_average.h"

namespace dew {

std::optional<OpenBase> initialize_weights(const TrainingJob& job, Model& model) {
  const TrainConfig& config = job.config;
  std::optional<Checkpoint> base;
  std::optional<OpenBase> frozen;
  if (config.model.lora) {
    // Before the weights are allocated, since hashing needs memory too.
    const ModelSource adapted = open_to_adapt(config.train.init_from.value());
    frozen = {{.path = absolute_model_path(adapted), .hash = adapted.weights_hash()}, adapted};
    base = adapted.checkpoint();
  } else if (config.train.init_from) {
    base = open_to_start_from(*config.train.init_from);
  }
  model.weights().initialize(config.train.seed);
  if (base) start_from_base(*base, job.data.codec(), config.model, model.weights());
  if (config.train.ema > 0) start_average(model.weights());
  return frozen;
}

OpenBase reload_base(const TrainingJob& job, const Experiment& experiment, const BaseModel& wanted,
                     Model& model) {
  std::vector<std::string> places = {job.config.train.init_from.value_or("")};
  // The same name, such as RUN:best, may refer to another model by now.
  if (experiment.config()["train"].value("init_from", Json()) == places.front())
    places.push_back(experiment.base().value_or(wanted.path));
  const ModelSource base = open_base(wanted, places, job.run.path());
  load_base(base.checkpoint(), job.data.codec(), job.config.model, model.weights());
  return {{.path = absolute_model_path(base), .hash = wanted.hash}, base};
}

std::string secure_base(const BaseModel& base, const RunFolder& run) {
  const std::optional<RunFolder> owner = RunFolder::owning(weakly_canonical(Path(base.path)));
  if (!owner) return base.path;
  const Checkpoint checkpoint(base.path);
  try {
    owner->pin(checkpoint.info().step, Pin::base);
    return base.path;
  } catch (const DataError&) {
    // A step at which a run finished is kept in any case.
    if (base.path == owner->final_model()) return base.path;
  }
  const Path copy = absolute(run.path()) / "base.safetensors.zst";
  copy_checkpoint(checkpoint, copy, /*weights_only=*/true);
  return copy;
}

}  // namespace dew
