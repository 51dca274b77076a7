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
  if (config.contains("optimizer") && config["optimizer"].is_object())
    config["optimizer"].emplace("coefficients", "original");
  if (config.contains("train") && config["train"].contains("lora"))
    config["train"].emplace("base_weights", "f32");
  if (config.contains("objective") && config["objective"].contains("inputs") &&
      config["objective"].contains("target_offset"))
    complete_table_config(config);
}

std::string completed_config(const std::string& config, const std::string& source) {
  Json whole = parse_json(config, source);
  complete_recorded_config(whole);
  return to_line(whole);
}

}  // namespace dew
