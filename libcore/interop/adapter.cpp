#include "interop/adapter.h"

#include <algorithm>
#include <exception>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"
#include "checkpoint/run_folder.h"
#include "interop/grown_model.h"
#include "interop/model_folder.h"
#include "interop/peft/peft_import.h"
#include "io/json/settings.h"
#include "model/encoders.h"
#include "model/lora/lora.h"

namespace dew {
namespace {

Json train_setting(const Checkpoint& checkpoint, const char* key) {
  const Json train = parse_json(checkpoint.info().config, checkpoint.path().string()).value("train", Json());
  return member_of(train, key);
}

ModelConfig adapted_model(const Checkpoint& checkpoint) {
  const std::string name = checkpoint.path();
  const int64_t ids = ids_of(checkpoint.info().codec);
  ModelConfig model = stored_trunk_config(checkpoint.info().config, checkpoint.info().codec, name);
  try {
    const Json train = {{"lora", train_setting(checkpoint, "lora")}};
    Settings settings(train, name, "train");
    model.lora = read_lora(settings, lora_targets(model), ids);
    if (!model.lora) settings.refuse("lora", "is missing");
    settings.finish();
  } catch (const UsageError& error) {
    throw DataError("{}", error.what());
  }
  return model;
}

bool place_exists(const std::string& place) {
  std::error_code ignored;
  return std::filesystem::exists(place, ignored);
}

ModelSource open_base_at(const BaseModel& wanted, const std::string& place, const std::string& owner) {
  std::optional<Checkpoint> found;
  try {
    found = open_model(place);
  } catch (const DataError& error) {
    if (place.find(':') == std::string::npos && !place_exists(place))
      throw DataError("{}: needs its base model, which is not at {}; give its place with --base", owner,
                      place);
    throw DataError("{}: needs its base model, whose place --base can give: {}", owner, error.what());
  }
  if (found->info().base) {
    throw DataError("{}: its base is a whole model, and {} is an adapter; give the base with --base", owner,
                    place);
  }
  ModelSource base = ModelSource::trunk_of(std::move(*found));
  if (const std::string hash = base.weights_hash(); hash != wanted.hash) {
    throw DataError("{}: was trained on the base with hash {}, and {} has hash {}; give its own with --base",
                    owner, wanted.hash, base.name(), hash);
  }
  return base;
}

/// `place` is a run or its final model. Returns the step with this hash among those at which it once
/// finished.
std::optional<ModelSource> earlier_finish(const Path& place, const std::string& hash) {
  const RunFolder run = RunFolder::owning(place).value_or(RunFolder(place));
  if (!run.holds_run()) return std::nullopt;
  for (const int64_t step : run.steps()) {
    if (!run.is_pinned(step, Pin::finished)) continue;
    ModelSource model = ModelSource::trunk_of(as_full_model(Checkpoint(run.checkpoint(step)), ""));
    if (model.weights_hash() == hash) return model;
  }
  return std::nullopt;
}

}  // namespace

Adapter::Adapter(const Checkpoint& checkpoint)
    : model_(adapted_model(checkpoint)), parameters_(trunk_parameters(model_)) {
  std::vector<TensorEntry> entries;
  for (const ParameterSpec& spec : parameters_) {
    if (spec.trainable) entries.push_back(checkpoint.require(spec.name, spec.dimensions()));
  }
  tensors_ = read_group(checkpoint, entries, memory_);
}

const ParameterSpec* Adapter::find(const std::string& name) const {
  const auto found = std::ranges::find(parameters_, name, &ParameterSpec::name);
  return found == parameters_.end() ? nullptr : &*found;
}

std::span<const float> Adapter::values(const std::string& name) const {
  const auto found = std::ranges::find(tensors_, name, &StoredTensor::name);
  if (found == tensors_.end()) throw InternalError("the adapter has no {}", name);
  return found->values;
}

Checkpoint open_adapter(const std::string& model) {
  if (peft_folder(model)) throw DataError("{}: is already a PEFT folder", model);
  Checkpoint named = open_model(model);
  if (named.info().base) return named;
  if (train_setting(named, "lora").is_null())
    throw DataError(
        "{}: holds no adapter, since it was not trained with train.lora; take it as a whole model",
        named.path().string());
  const RunFolder run(named.path().parent_path());
  const Path last = run.checkpoint(named.info().step);
  if (named.path() == run.final_model() && exists(last)) {
    Checkpoint adapter(last);
    if (adapter.info().base && adapter.info().config == named.info().config) return adapter;
  }
  throw DataError("{}: is a whole model, with its adapter folded in; give the run's checkpoints/{}",
                  named.path().string(), last.filename().string());
}

bool are_comparable_adapters(const Checkpoint& first, const Checkpoint& second) {
  const std::optional<BaseModel>& one = first.info().base;
  const std::optional<BaseModel>& other = second.info().base;
  return one && other && one->hash == other->hash &&
         train_setting(first, "lora") == train_setting(second, "lora");
}

std::string absolute_model_path(const ModelSource& base) {
  const Path path = absolute(base.checkpoint().path());
  // The last name may be a link, as in the hub's cache, where only that name says what the file is.
  return weakly_canonical(path.parent_path()) / path.filename();
}

ModelSource open_base(const BaseModel& wanted, std::span<const std::string> places,
                      const std::string& owner) {
  std::exception_ptr best_error;
  bool found_a_model = false;  // a wrong model is a more useful error than a missing one
  for (const std::string& place : places) {
    try {
      return open_base_at(wanted, place, owner);
    } catch (const DataError&) {
      if (!best_error || (!found_a_model && place_exists(place))) best_error = std::current_exception();
      found_a_model = found_a_model || place_exists(place);
    }
    if (std::optional<ModelSource> earlier = earlier_finish(place, wanted.hash)) return std::move(*earlier);
  }
  std::rethrow_exception(best_error);
}

std::vector<std::string> base_places(const Checkpoint& adapter) {
  std::vector<std::string> places = {adapter.info().base.value_or(BaseModel{}).path};
  const auto add = [&](const Json& place) {
    if (place.is_string() && std::ranges::count(places, place.get<std::string>()) == 0)
      places.push_back(place);
  };
  // The run's own record still holds where the run has moved without its base.
  if (const std::optional<RunFolder> run = RunFolder::owning(adapter.path())) {
    try {
      const Json record = read_json_file(run->experiment());
      if (record.contains("base")) add(record["base"]);
    } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): the other places remain
    }
  }
  add(train_setting(adapter, "init_from"));
  return places;
}

std::string default_base_place(const Checkpoint& adapter) {
  const std::vector<std::string> places = base_places(adapter);
  const auto found = std::ranges::find_if(places, place_exists);
  return found == places.end() ? places.front() : *found;
}

void protect_base(const std::string& model, const std::string& given, const Path& output) {
  std::error_code ignored;
  if (!exists(output, ignored)) return;
  Path base;
  try {
    std::string place = given;
    if (const std::optional<Path> folder = peft_folder(model)) place = peft_base_place(*folder, given);
    base = find_any_models(place.empty() ? default_base_place(open_adapter(model)) : place).back();
  } catch (const DataError&) {
    return;  // it has no adapter, or no base at hand
  }
  if (!equivalent(output, base, ignored)) return;
  throw UsageError("-o {}: {} needs this as its base; name another", output.string(), model);
}

ModelSource open_base_of(const Checkpoint& adapter, const std::string& place) {
  const std::optional<BaseModel>& wanted = adapter.info().base;
  if (!wanted) throw InternalError("{} is no adapter", adapter.path().string());
  return open_base(*wanted, place.empty() ? base_places(adapter) : std::vector{place}, adapter.path());
}

}  // namespace dew
