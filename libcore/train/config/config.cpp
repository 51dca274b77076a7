#include "train/config/config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/arithmetic.h"
#include "base/console.h"
#include "base/counted.h"
#include "base/error.h"
#include "base/units.h"
#include "chat/chat_template.h"
#include "interop/hf/hf_files.h"
#include "io/json/settings.h"
#include "task/task.h"

namespace dew {
namespace {

constexpr int64_t kMaxBatch = 1 << 20;
constexpr int64_t kMaxRanks = 1 << 16;
constexpr int64_t kMaxExact = int64_t{1} << 53;  // in a JSON number, for any reader

struct StepSize {
  int64_t examples = 0;
  int64_t tokens = 0;
};

int64_t read_budget(Settings& settings, StepSize step, int64_t examples_per_epoch) {
  const bool steps = settings.has("steps");
  const bool epochs = settings.has("epochs");
  const bool tokens = settings.has("tokens");
  if (steps ? epochs || tokens : epochs && tokens) {
    settings.refuse(steps ? "steps" : "epochs",
                    "is set beside another budget; keep one of steps, epochs and tokens");
  }
  if (!epochs && !tokens) return settings.integer("steps", 1000, 1, kMaxTrainingSteps);
  const double count =
      epochs ? std::ceil(settings.number("epochs", 1, Settings::kPositive) *
                         static_cast<double>(examples_per_epoch) / static_cast<double>(step.examples))
             : static_cast<double>(divide_up(settings.integer("tokens", 1, 1, kMaxExact), step.tokens));
  if (count > kMaxTrainingSteps)
    settings.refuse(epochs ? "epochs" : "tokens",
                    fmt::format("comes to more than {} steps", kMaxTrainingSteps));
  return static_cast<int64_t>(count);
}

TrainConfig::Train read_train(Settings& settings, const Objective& objective, int64_t examples) {
  TrainConfig::Train train;
  train.batch = settings.integer("batch", train.batch, 1, kMaxBatch);
  train.steps = read_budget(settings, {train.batch, train.batch * objective.tokens_per_example()}, examples);
  if (settings.has("micro_batch")) train.micro_batch = settings.integer("micro_batch", 1, 1, kMaxBatch);
  train.seed = settings.integer("seed", 0, 0, kMaxExact);
  train.precision = settings.choice<std::optional<DType>>(
      "precision", "auto", {{"auto", std::nullopt}, {"fp32", DType::f32}, {"bf16", DType::bf16}});
  if (const Json* recompute = settings.raw("recompute"); recompute == nullptr || recompute->is_string()) {
    if (recompute != nullptr && *recompute != "auto")
      settings.refuse("recompute",
                      fmt::format("must be auto, true or false, not {:.60}", to_line(*recompute)));
    settings.record("recompute", "auto");
  } else {
    train.recompute = settings.boolean("recompute", false);
  }
  train.ema = settings.number("ema", objective.teacher_decay(), Settings::kBelowOne);
  if (train.ema == 0 && objective.teacher_decay() > 0)
    settings.refuse("ema", "must be above 0, since the average is this objective's teacher");
  train.init_from = settings.text("init_from");
  train.log_every = settings.integer("log_every", train.log_every, 1, kMaxTrainingSteps);
  return train;
}

TrainConfig::Saving read_saving(Settings& settings, bool has_validation, bool is_timed,
                                const Objective& objective, const Metric::Context& metrics) {
  TrainConfig::Saving saving;
  const Json* every = settings.raw("every");
  if (every != nullptr && !every->is_string()) {
    saving.every_steps = settings.integer("every", 0, 0, kMaxTrainingSteps);
  } else {
    const std::string text = every != nullptr ? every->get<std::string>() : "10m";
    saving.every_seconds = parse_duration(text).value_or(0);
    if (saving.every_seconds <= 0) {
      settings.refuse(
          "every",
          fmt::format("must be a number of steps or a duration such as \"30m\", not {:.60}", to_line(text)));
    }
    settings.record("every", text);
  }
  // Against a model's own average, as in JEPA, the loss is lowest where the features have collapsed.
  const bool loss_ranks_steps = has_validation && objective.teacher_decay() == 0;
  saving.retention = Retention::read(settings, loss_ranks_steps, metrics);
  // In a timed run nobody chose the number of epochs, so the last step may have overfitted.
  const bool prefers_best = is_timed && saving.retention.keep_best > 0;
  saving.ends_with_best = settings.word("final", prefers_best ? "best" : "last", {"last", "best"}) == "best";
  if (saving.ends_with_best && has_validation && saving.retention.keep_best == 0)
    settings.refuse("final", "is best, which needs a keep_best of 1 or more; set it to last");
  return saving;
}

bool has_validation(const Mixture& data) {
  return std::ranges::any_of(data.parts(),
                             [](const Mixture::Part& part) { return part.dataset->has_split(kValidation); });
}

bool may_change(const std::string& key) {
  constexpr std::array kMayChange = {
      "eval",         "checkpoint",      "train.steps",       "train.epochs",
      "train.tokens", "train.log_every", "train.micro_batch", "train.recompute",
      "generation",   kChatTemplateKey,  kHfSection,          "objective.teacher",
      "mesh"};
  return std::ranges::count(kMayChange, key) > 0;
}

void list_changes(const std::string& key, const Json& before, const Json& after,
                  std::vector<std::string>& changes) {
  if (may_change(key) || before == after) return;
  if (!before.is_object() || !after.is_object()) {
    changes.push_back(fmt::format("{} was {} and is now {}", key, to_line(before), to_line(after)));
    return;
  }
  Json both = before;
  both.update(after);
  for (const auto& entry : both.items()) {
    list_changes(key.empty() ? entry.key() : key + "." + entry.key(), before.value(entry.key(), Json()),
                 after.value(entry.key(), Json()), changes);
  }
}

}  // namespace

std::string TrainConfig::example_length() const {
  return fmt::format("{}{}", objective->packs_examples() ? "up to " : "", objective->tokens_per_example());
}

std::vector<int64_t> TrainConfig::examples(const Mixture& data) const {
  std::vector<int64_t> counts;
  for (const Mixture::Part& part : data.parts())
    counts.push_back(objective->examples(part.dataset->split("train")));
  return counts;
}

Weights TrainConfig::make_weights(Backend& backend, DType compute, World shard_group) const {
  return {backend, objective->parameters(), compute, train.base_weights.packing(compute), shard_group};
}

int64_t TrainConfig::examples_per_epoch(const Mixture& data) const {
  const std::vector<int64_t> counts = examples(data);
  return std::reduce(counts.begin(), counts.end());
}

std::unique_ptr<Model> TrainConfig::make_model(const Mixture& data, Backend& backend, DType compute,
                                               World world) const {
  if (world.size % fsdp != 0) {
    throw UsageError(
        "mesh.fsdp is {0}, and the job has {1}; start a multiple of {0}, as with mpirun -n {0}, or change "
        "mesh.fsdp",
        fsdp, counted(world.size, "rank"));
  }
  return task_of(data.codec())
      .make_model({model, data.codec(), *objective, generation},
                  make_weights(backend, compute, Mesh{world, fsdp}.along(Mesh::Axis::shards)));
}

TrainConfig read_train_config(const Json& given, const std::string& source, const Mixture& data,
                              bool is_timed) {
  const Dataset& dataset = data.main();
  const Task& task = task_of(data.codec());
  TrainConfig config;
  Settings all(given, source);
  all.section("model", [&](Settings& part) {
    config.model = read_model_config(part, task.data_shape(dataset.codec(), dataset.context()));
  });
  // Read ahead: the objective and the optimiser depend on it, and the rest of `train` on the objective.
  Settings(given, source).section("train", [&](Settings& part) {
    config.model.lora = task.read_lora(part, config.model, data.codec());
  });
  all.section("objective",
              [&](Settings& part) { config.objective = task.read_objective(part, config.model, dataset); });
  all.section("optimizer",
              [&](Settings& part) { config.optimizer = read_optimizer_config(part, config.model); });
  all.section("schedule", [&](Settings& part) { config.schedule = read_schedule(part); });
  all.section("train", [&](Settings& part) {
    task.read_packing(part, config.model, data, *config.objective);
    for (const Mixture::Part& one : data.parts())
      config.objective->prepare_training(one.dataset->split("train"));
    config.train = read_train(part, *config.objective, config.examples_per_epoch(data));
    if (task.read_lora(part, config.model, data.codec()) && !config.train.init_from)
      part.refuse("lora", "needs a model to adapt; name one with --base MODEL, or train.init_from");
    if (config.model.lora) {
      config.train.base_weights = BaseWeights::read(part, config.model);
    } else if (part.has("base_weights")) {
      part.refuse("base_weights",
                  "is for the frozen matrices of LoRA; use the config lora, or set train.lora");
    }
  });
  all.section("mesh", [&](Settings& part) { config.fsdp = part.integer("fsdp", 1, 1, kMaxRanks); });
  all.section("eval", [&](Settings& part) {
    config.eval = read_eval_config(part, config.train.batch, config.objective->main_metric());
    const Task::Previews previews = task.previews(*config.objective);
    config.eval.has_previews = previews == Task::Previews::always || !config.eval.prompts.empty();
    if (config.eval.has_previews && previews == Task::Previews::none)
      part.refuse("prompts",
                  "needs a model that writes text or draws, and this objective trains another kind; drop it");
    if (!config.eval.answer_suites.empty() && previews != Task::Previews::of_prompts)
      part.refuse("suites", "has one of answers, which needs a model that writes text; drop it");
  });
  all.section("checkpoint", [&](Settings& part) {
    const bool is_validated = has_validation(data);
    config.checkpoint = read_saving(
        part, is_validated, is_timed, *config.objective,
        {config.eval.only_answer_suite(), is_validated ? config.objective->main_metric() : "loss"});
  });
  config.generation = task.read_generation(all, source, config.model, data);
  config.resolved = std::make_shared<Json>(all.finish());
  if (config.fsdp == 1)
    config.resolved->erase("mesh");  // it belongs to a launch, so it is recorded only if it is used
  config.given = std::make_shared<Json>(given);
  return config;
}

std::vector<std::string> forbidden_changes(const Json& before, const Json& after) {
  std::vector<std::string> changes;
  Json earlier = before;
  // An adapter knows its base by the hash, wherever that now is.
  if (before["train"].contains("lora") && after["train"].contains("lora"))
    earlier["train"]["init_from"] = after["train"]["init_from"];
  list_changes("", earlier, after, changes);
  return changes;
}

}  // namespace dew
