#include "train/config/fine_tuning.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/arithmetic.h"
#include "base/error.h"
#include "interop/model_folder.h"
#include "task/base_model.h"
#include "task/task.h"
#include "train/config/config.h"
#include "train/config/config_file.h"

namespace dew {
namespace {

/// AdamW's rates stay below this, so a config with a higher one was written for Muon.
constexpr double kMinMuonLr = 0.004;
/// Data with this many steps per epoch is trained on only once.
constexpr double kEnoughSteps = 2000;
constexpr int64_t kEvaluations = 6;

bool has_objective_of_base(const Json& given, const std::string& source, const Mixture& data) {
  const Json objective = (*read_train_config(given, source, data).resolved)["objective"];
  try {
    const CheckpointInfo base = open_model(given["train"]["init_from"]).info();
    const Json earlier = parse_json(base.config, source);
    return base.codec.fingerprint() == data.codec().fingerprint() &&
           value_at(earlier, "/objective/kind") == objective["kind"] &&
           value_at(earlier, "/objective/targets") == objective.value("targets", Json());
  } catch (const DataError&) {
    return false;  // a run that resumes has its rates recorded, and may have outlived its base
  }
}

Json optimizer_for(const Json& given, const Recipe& recipe, const ModelConfig& model) {
  const Json given_kind = value_at(given, "/optimizer/kind");
  const Json given_lr = value_at(given, "/optimizer/lr");
  const bool is_for_muon =
      !model.lora && (recipe.muon_lr > 0 || !value_at(given, "/optimizer/momentum").is_null() ||
                      (given_lr.is_number() && given_lr >= kMinMuonLr));
  const bool muon = given_kind.is_null() ? is_for_muon : given_kind == "muon";
  const double width_scale = Recipe::kMeasuredWidth / static_cast<double>(model.width);
  const double adamw_lr =
      round_rate(model.lora ? recipe.lora_lr * std::max(width_scale, std::sqrt(width_scale))
                            : recipe.full_lr * width_scale);

  Json optimizer = {{"kind", muon ? "muon" : "adamw"}, {"lr", adamw_lr}, {"betas", {0.9, 0.99}}};
  if (muon) {
    // Muon's update is about as large as AdamW's at a seventh of its rate.
    optimizer["lr"] = recipe.muon_lr > 0 ? recipe.muon_lr : round_rate(7 * adamw_lr);
    optimizer["adamw_lr"] = adamw_lr;
  }
  if (recipe.head_lr > 0 && given_lr != 0) {
    optimizer["adamw_lr"] = recipe.head_lr;
    optimizer["embedding_lr"] = muon || !given_lr.is_number() ? Json(adamw_lr) : given_lr;
    if (recipe.vectors_use_base_lr) optimizer["vector_lr"] = optimizer["embedding_lr"];
  }
  return optimizer;
}

}  // namespace

Json without_pretraining(Json shipped) {
  if (!shipped.contains("model")) return shipped;
  const Json final_model = value_at(shipped, "/checkpoint/final");
  for (const char* section : {"model", "optimizer", "schedule", "eval", "checkpoint"}) shipped.erase(section);
  if (!final_model.is_null()) shipped["checkpoint"]["final"] = final_model;
  if (!shipped.contains("train")) return shipped;
  for (const char* key : kLengthKeys) shipped["train"].erase(key);
  shipped["train"].erase("batch");
  return shipped;
}

Json with_fine_tuning_defaults(Json given, const std::string& source, const Mixture& data, int64_t ranks) {
  const Task& task = task_of(data.codec());
  const Recipe recipe = task.recipe(given, data, [&] { return has_objective_of_base(given, source, data); });
  const auto is_unset = [&](const char* pointer) { return value_at(given, pointer).is_null(); };

  // A given batch counts the dataset's own windows.
  const std::optional<int64_t> examples =
      is_unset("/train/batch") ? task.choose_packing(given, data, recipe, ranks) : std::nullopt;

  const TrainConfig plain = read_train_config(given, source, data);
  const int64_t windows = plain.examples_per_epoch(data);
  const int64_t all = examples.value_or(windows);
  const int64_t own_batch = (recipe.examples_per_step(all) * windows + all / 2) / all;
  const int64_t batch = is_unset("/train/batch") ? std::max(own_batch, ranks) : plain.train.batch;
  merge_defaults(given, "train", {{"batch", batch}});
  if (is_unset("/train/steps") && is_unset("/train/tokens")) {
    const auto epochs_for = [&](double steps) {
      return std::ceil(steps * static_cast<double>(batch) / static_cast<double>(windows));
    };
    const double wanted = std::max(recipe.epochs, std::min(epochs_for(recipe.min_steps), recipe.max_epochs));
    merge_defaults(given, "train", {{"epochs", std::min(wanted, epochs_for(kEnoughSteps))}});
  }

  const int64_t steps = read_train_config(given, source, data).train.steps;
  merge_defaults(given, "optimizer", optimizer_for(given, recipe, plain.model));
  merge_defaults(
      given, "schedule",
      {{"kind", "cosine"}, {"warmup", std::clamp<int64_t>(steps / 16, 1, 100)}, {"final_ratio", 0.1}});
  merge_defaults(given, "train", {{"log_every", std::clamp<int64_t>(steps / 20, 1, plain.train.log_every)}});
  // Enough windows to score a small validation split in full, whatever the batch.
  merge_defaults(given, "eval",
                 {{"every", std::min(divide_up(steps, kEvaluations), plain.eval.every)},
                  {"windows", std::max<int64_t>(64 * batch, 256)}});
  return given;
}

}  // namespace dew
