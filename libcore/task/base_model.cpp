#include "task/base_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/allocation.h"
#include "base/console.h"
#include "base/error.h"
#include "interop/adapter.h"
#include "interop/grown_model.h"
#include "interop/language_model.h"
#include "interop/model_folder.h"
#include "io/json/settings.h"
#include "model/lora/lora.h"
#include "model/weight_loader.h"
#include "task/base_weights.h"
#include "task/task.h"

namespace dew {
namespace {

template <class Work>
auto with_init_from_in_errors(Work work) {
  try {
    return work();
  } catch (const DataError& error) {
    throw DataError("train.init_from: {}", error.what());
  }
}

Checkpoint open_full_model(const std::string& name, bool for_lora) {
  Checkpoint checkpoint = open_model(name);
  if (for_lora && checkpoint.info().base) {
    throw DataError("{} is an adapter, and LoRA needs a whole base; make one with dew-ckpt merge",
                    checkpoint.path().string());
  }
  return as_full_model(std::move(checkpoint), "");
}

/// The base's `model` section for data of this shape, with every default spelled out.
Json resolved_model(const Checkpoint& base, const DataShape& shape) {
  const std::string name = base.path();
  const CheckpointInfo& info = base.info();
  const int64_t rows =
      stored_model_config(info.config, name, task_of(info.codec).data_shape(info.codec, 0)).vocab_size;
  Json stored = parse_json(info.config, name).value("model", Json::object());
  stored.erase("vocab_size");
  Settings settings(stored, name, "model");
  read_model_config(settings, shape);
  Json model = settings.finish();
  if (rows > shape.vocab_size) model["vocab_size"] = rows;
  return model;
}

/// Refuses a `model` section under which the base's weights would mean something else. It compares the
/// settings once they are resolved, since several spellings mean the same.
void check_model(Json given, const Json& base, DataShape data, const std::string& source,
                 const std::string& base_name) {
  // These leave the weights' shapes and meaning alone.
  constexpr std::array kMayDiffer = {"family",       "init",       "dropout",   "rope_theta",
                                     "rope_scaling", "vocab_size", "image_size"};
  if (!given.is_object()) return;  // reading the config reports this
  given.erase("vocab_size");
  Settings settings(given, source, "model");
  const auto require_same = [&](const std::string& key, const Json& value) {
    if (value == base.value(key, Json())) return;
    settings.refuse(key, fmt::format("is {}, but train.init_from's {} has {}; leave it out to take that, or "
                                     "fine-tune with an empty config, {{}}, or with lora",
                                     to_line(value), base_name, to_line(base.value(key, Json()))));
  };
  // Checked first: combined with the base's other sizes, they would fail with a misleading error.
  for (const char* key : {"layers", "width", "heads"}) {
    if (given.value(key, Json()).is_number_integer()) require_same(key, given[key]);
  }
  read_model_config(settings, data);
  for (const auto& entry : settings.finish().items()) {
    const std::string& key = entry.key();
    const bool may_differ =
        std::ranges::count(kMayDiffer, key) > 0 || (key == "context" && base["position"] != "learned");
    if (!may_differ || (key == "image_size" && !base.contains("position_grid")))
      require_same(key, entry.value());
  }
}

/// An adapter's trained rows start as the base's.
void copy_trained_rows(const ModelSource& base, int64_t ids, const LoraConfig& lora, Weights& weights) {
  const WeightLoader loader(weights);
  for (const Parameter& table : weights.layout().all()) {
    const std::optional<ParameterSpec> spec = trained_rows_of(lora, table);
    if (!spec || !table.frozen_set.empty()) continue;
    const Checkpoint grown = grown_model(base, ids, std::array<ParameterSpec, 1>{table});
    const std::unique_ptr<RowReader> reader = grown.rows().open();
    std::vector<float> values(table.shape.cols);
    for (int64_t row = 0; row < std::ssize(lora.tokens); ++row) {
      reader->read(grown.tensors().front(), lora.tokens[row], values);
      loader.store(weights.layout().at(spec->name), row, values);
    }
  }
  weights.round_masters();
}

}  // namespace

void merge_defaults(Json& given, const char* section, const Json& defaults) {
  if (!defaults.is_object() || !(given[section].is_null() || given[section].is_object())) return;
  for (const auto& entry : defaults.items()) {
    if (given[section][entry.key()].is_null()) given[section][entry.key()] = entry.value();
  }
}

Json inherit_from_base(Json given, const std::string& source, const Mixture& data) {
  const Task& task = task_of(data.codec());
  const std::string name = given["train"]["init_from"];
  const Checkpoint base = with_init_from_in_errors([&] {
    Checkpoint opened = open_full_model(name, value_at(given, "/train/lora").is_object());
    task.check_base(opened, name, data);
    return opened;
  });
  const DataShape shape = task.data_shape(data.codec(), 0);
  const Json model = resolved_model(base, shape);
  merge_defaults(given, "model", model);
  check_model(given["model"], model, shape, source, base.path());
  task.inherit_settings(given, base, data, source);
  if (value_at(given, "/train/lora").is_object())
    resolve_base_weights(given["train"], ModelSource::trunk_of(base));
  return given;
}

Checkpoint open_to_start_from(const std::string& name) {
  return with_init_from_in_errors([&] { return open_full_model(name, /*for_lora=*/false); });
}

ModelSource open_to_adapt(const std::string& name) {
  return with_init_from_in_errors(
      [&] { return ModelSource::trunk_of(open_full_model(name, /*for_lora=*/true)); });
}

std::string load_base(const Checkpoint& base, const Codec& codec, const ModelConfig& model,
                      Weights& weights) {
  std::string note = task_of(codec).read_base(base, codec, weights);
  for (const Parameter& table : weights.layout().all()) {
    if (!table.is_packed() || !model.lora || !trained_rows_of(*model.lora, table)) continue;
    for (const int64_t id : model.lora->tokens) WeightLoader(weights).clear_row(table, id);
  }
  release_free_memory();
  return note;
}

void start_from_base(const Checkpoint& base, const Codec& codec, const ModelConfig& model, Weights& weights) {
  const std::string note = load_base(base, codec, model, weights);
  if (model.lora && !model.lora->tokens.empty())
    copy_trained_rows(ModelSource(base), codec.tokenizer().vocab_size(), *model.lora, weights);
  if (!note.empty()) console::note("{}", note);
}

ModelSource open_frozen_model(const FrozenModel& wanted) {
  try {
    ModelSource source(wanted.model);
    if (const std::string hash = source.weights_hash(); hash != wanted.hash) {
      throw DataError(
          "{} has weights with the hash {:.16}, and the run needs {:.16}; name the model that it began with",
          source.name(), hash, wanted.hash);
    }
    return source;
  } catch (const DataError& error) {
    throw DataError("{}: {}", wanted.key, error.what());
  }
}

void read_frozen_sets(const Objective& objective, Weights& weights) {
  for (const auto& set : objective.frozen_sets()) {
    const ModelSource source = open_frozen_model(set.second);
    read_masters(source.checkpoint(), weights,
                 [&](const Parameter& parameter) { return parameter.frozen_set == set.first; });
  }
}

}  // namespace dew
