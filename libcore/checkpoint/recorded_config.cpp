#include "checkpoint/recorded_config.h"

#include <nlohmann/json.hpp>

#include "data/table/schema.h"

namespace dew {
namespace {

void complete_table_config(Json& config) {
  if (config.contains("model") && config["model"].is_object())
    config["model"].emplace("tie_embeddings", false);
  Json& objective = config["objective"];
  objective.emplace("pack", false);
  objective.emplace("joint", false);
  objective.emplace("components", 8);
  objective.emplace("negatives", 1024);
  objective.emplace("max_dense_labels", kMaxLabels);
  for (const char* key : {"tied", "exclude_seen"}) objective.emplace(key, Json::array());
  for (const char* key : {"lowest", "log_scales"}) objective.emplace(key, Json::object());
}

}  // namespace

void complete_recorded_config(Json& config) {
  if (config.contains("optimizer") && config["optimizer"].is_object()) {
    config["optimizer"].emplace("coefficients", "original");
    config["optimizer"].emplace("per_head", false);
  }
  if (config.contains("train") && config["train"].contains("lora"))
    config["train"].emplace("base_weights", "f32");
  if (config.contains("objective") && config["objective"].contains("inputs") &&
      config["objective"].contains("target_offset"))
    complete_table_config(config);
}

Json recorded_config(const Checkpoint& checkpoint) {
  Json config = parse_json(checkpoint.info().config, checkpoint.path().string());
  complete_recorded_config(config);
  return config;
}

void read_recorded_objective(const Checkpoint& checkpoint, FunctionRef<void(Settings&)> read) {
  read_stored_section(to_line(recorded_config(checkpoint)), checkpoint.path(), "objective", read);
}

}  // namespace dew
