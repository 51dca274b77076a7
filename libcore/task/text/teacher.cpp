#include "task/text/teacher.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "io/json/json.h"
#include "io/json/settings.h"
#include "objective/text/distill.h"
#include "task/base_weights.h"
#include "task/text/data_bos.h"

namespace dew {
namespace {

constexpr auto kTeacherKey = "objective.teacher";

/// A teacher reads only ids, so how its tokenizer would cut a text does not matter.
bool has_every_token(const Tokenizer& teacher, const Tokenizer& data) {
  if (teacher.vocab_size() < data.vocab_size()) return false;
  for (TokenId id = 0; id < data.vocab_size(); ++id) {
    if (teacher.token_bytes(id) != data.token_bytes(id)) return false;
  }
  return true;
}

void check_teacher(const ModelSource& teacher, const Mixture& data) {
  teacher.require_causal();
  if (!has_every_token(teacher.tokenizer(), data.codec().tokenizer())) {
    throw DataError(
        "{} has tokenizer {}, and {} has tokenizer {}; a teacher needs every token of the data, by the same "
        "id",
        teacher.name(), teacher.tokenizer().fingerprint(), data.main().folder().string(),
        data.codec().fingerprint());
  }
  if (const TextDataset* without = find_text_dataset(data, /*with_bos=*/false);
      without != nullptr && without->tokenizer().bos() && teacher.generation().add_bos == true) {
    throw DataError(
        "{} expects a BOS before each document, and {} has none; make it again with dew-window text --bos",
        teacher.name(), without->folder().string());
  }
}

}  // namespace

void record_teacher(Json& given, const Mixture& data) {
  const Json name = value_at(given, "/objective/teacher");
  const Json kind = value_at(given, "/objective/kind");
  if (!name.is_string() || !(kind.is_null() || kind == "distill")) return;  // reading the config reports it
  try {
    const ModelSource teacher(name.get<std::string>());
    check_teacher(teacher, data);
    Json& objective = given["objective"];
    objective["teacher_model"] = parse_json(teacher.config(), teacher.name()).at("model");
    objective["teacher_model"]["vocab_size"] = teacher.model_config().vocab_size;
    resolve_base_weights(objective, teacher, "teacher");
    objective["teacher_hash"] = teacher.weights_hash();
  } catch (const DataError& error) {
    throw DataError("{}: {}", kTeacherKey, error.what());
  }
}

std::unique_ptr<Objective> read_distill_objective(Settings& settings, const ModelConfig& model,
                                                  const Dataset& dataset) {
  const Tokenizer& tokenizer = dataset.codec().tokenizer();
  const std::optional<std::string> name = settings.text("teacher");
  if (!name) settings.refuse("teacher", "must name the model to learn from; give --teacher MODEL");
  DistillConfig config;
  config.alpha = settings.number("alpha", config.alpha, Settings::kShare);
  config.temperature = settings.number("temperature", config.temperature, {.least = 0.01, .most = 100});
  config.isolate_documents = settings.boolean("isolate_documents", false);
  config.teacher = {kTeacherKey, *name, settings.text("teacher_hash").value_or("")};
  settings.section("teacher_model", [&](Settings& part) {
    config.teacher_model =
        read_model_config(part, {.vocab_size = tokenizer.vocab_size(), .context = dataset.context()});
  });
  config.teacher_packing = [held = BaseWeights::read(settings, config.teacher_model, "teacher")](
                               const ParameterSpec& matrix) { return held.panels_of(matrix); };
  return std::make_unique<DistillObjective>(model, tokenizer, dataset.context(), config);
}

}  // namespace dew
