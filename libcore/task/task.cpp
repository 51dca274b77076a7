#include "task/task.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "io/json/json.h"
#include "io/json/settings.h"
#include "task/items/item_task.h"
#include "task/per_task.h"
#include "task/table/table_task.h"
#include "task/text/text_task.h"

namespace dew {

const Task& task_of(const Codec& codec) {
  const PerTask<const Task*> tasks{.text = &text_task(),
                                   .table = &table_task(),
                                   .images = &image_task(),
                                   .labelled_text = &labelled_text_task()};
  return *tasks.of(codec);
}

void require_same_task(const Dataset& dataset, const Codec& wanted, const std::string& owner) {
  if (&task_of(dataset.codec()) != &task_of(wanted)) require_codec(dataset, wanted, owner);
}

const TableSchema& table_schema_like(const Codec& codec, const std::string& path) {
  if (const auto* schema = codec.get_if<TableSchema>()) return *schema;
  throw DataError("--like: {} is of {}, where a table is needed", path, codec.terms().subject);
}

const ItemSchema& item_schema_like(const Codec& codec, const std::string& path) {
  if (const auto* schema = codec.get_if<ItemSchema>()) return *schema;
  throw DataError("--like: {} is of {}, where images or labelled text are needed", path,
                  codec.terms().subject);
}

std::optional<LoraConfig> Task::read_lora(Settings& train, const ModelConfig& /*model*/,
                                          const Codec& /*codec*/) const {
  if (train.has("lora")) train.refuse("lora", "is for models of text; drop it to train the whole model");
  return std::nullopt;
}

void Task::read_packing(Settings& train, const ModelConfig& /*model*/, const Mixture& /*data*/,
                        Objective& /*objective*/) const {
  if (train.has("pack")) train.refuse("pack", "is for datasets of conversations; drop it");
}

std::unique_ptr<Model> Task::make_model(const ModelSetup& /*setup*/, Weights weights) const {
  return std::make_unique<PlainModel>(std::move(weights));
}

bool Task::adds_bos(const CheckpointInfo& model, const std::string& name) const {
  return value_at(parse_json(model.config, name), "/generation/add_bos") == true;
}

void Task::set_scoring(Objective& /*objective*/, const TableScoring& scoring) const {
  if (scoring.stride) throw UsageError("--stride: is for text inputs and for a dataset of a table; drop it");
}

Recipe Task::recipe(const Json& /*given*/, const Mixture& /*data*/,
                    FunctionRef<bool()> has_same_objective) const {
  // The base is a small model that dew trained. A new objective or new labels need far more change than
  // more data of the same kind.
  return {
      .muon_lr = has_same_objective() ? 0.0015 : 0.005, .full_lr = 2e-4, .epochs = 5, .batch_factor = 0.5};
}

void Task::refuse_item_objectives(Settings& settings) {
  const Json* kind = settings.raw("kind");
  const std::map<Json, const char*> commands = {
      {"supervised", "images, or from dew-window text --label-column"},
      {"diffusion", "images"},
      {"jepa", "images"},
      {"contrastive", "pairs"},
      {"decision", "decisions"}};
  if (kind == nullptr || !commands.contains(*kind)) return;
  settings.refuse("kind", fmt::format("is {}, which needs a dataset from dew-window {}",
                                      kind->get<std::string>(), commands.at(*kind)));
}

GenerationDefaults Task::read_generation_section(Settings& all, const std::string& source,
                                                 int64_t vocab_size) {
  const Json* section = all.raw("generation");
  if (section == nullptr) return {};
  all.record("generation", *section);
  try {
    return read_generation_defaults(*section, source, vocab_size);
  } catch (const DataError& error) {
    throw UsageError("{}", error.what());
  }
}

}  // namespace dew
