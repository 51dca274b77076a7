#include <nlohmann/json.hpp>

#include "data/items/item_windowing.h"
#include "interop/importers.h"
#include "io/json/settings.h"
#include "model/fixture.h"
#include "objective/items/item_kinds.h"
#include "support/byte_vocabulary.h"
#include "support/catch.h"
#include "support/paths.h"
#include "support/scratch.h"

// scripts/fixtures/make_encoder_fixtures.py writes and describes the files.
namespace dew::test {
namespace {

void write_fixture_pictures(const StoredFixture& fixture, const Json& config,
                            const ItemDatasetOptions& options) {
  const int64_t side = config["model"]["image_size"];
  ItemWriter writer(options);
  auto pixels = fixture.arrays.at("pixels").begin();
  for (const Json& record : config["records"]) {
    Image image({1, side, side, 3});
    for (uint8_t& byte : image.bytes) byte = static_cast<uint8_t>(*pixels++);
    writer.add(kTrainSplit, image, {.name = record["label"].get<std::string>()}, "a picture");
  }
  writer.finish({});
}

ItemDataset fixture_dataset(const StoredFixture& fixture, const Json& config, const Scratch& scratch) {
  ItemDatasetOptions options{.output = scratch / "data", .ratios = Ratios("1")};
  if (fixture.arrays.contains("pixels")) {
    write_fixture_pictures(fixture, config, options);
    return ItemDataset(options.output);
  }
  options.context = config["model"]["context"];
  options.add_bos = !config["objective"].contains("causal");
  options.tokenizer = options.add_bos ? read_hf_folder_tokenizer(source_path("tests/data/encoders/bert"))
                                      : Tokenizer::parse(byte_vocabulary(), "bytes");
  std::string lines;
  for (const Json& record : config["records"]) lines += to_line(record) + "\n";
  const std::vector<std::string> paths = {scratch.write("records.jsonl", lines)};
  const Json& kind = config["objective"]["kind"];
  if (kind == "decision") {
    options.texts = TextKind::questions;
    write_decision_dataset({.paths = paths}, options);
  } else if (kind == "contrastive") {
    options.texts = TextKind::pairs;
    write_pair_dataset({.input = {.paths = paths}}, options);
  } else {
    write_labelled_text_dataset({.input = {.paths = paths}, .label_column = "label"}, options);
  }
  return ItemDataset(options.output);
}

std::vector<Example> first_examples(const Split& split, int64_t count) {
  std::vector<Example> examples = rows_from(0, count);
  for (Example& example : examples) example.split = &split;
  return examples;
}

void check_encoder_fixture(const StoredFixture& fixture, const Objective& objective, const Split& split,
                           const Subject& subject, const StepOptions& options) {
  INFO("on " << subject.name << " in " << name_of(subject.compute) << ", slots: " << options.micro_batch);
  const std::unique_ptr<Backend> backend = subject.make();
  Weights weights(*backend, objective.parameters(), subject.compute);
  set_weights(weights, fixture.under("initial."));
  const double loss = fixture.arrays.at("loss")[0];
  const double loss_bound = fixture.bf16.bound(subject, "loss", tolerance(subject));

  Evaluation totals;
  objective.make_scorer(weights, options.micro_batch)
      ->add(first_examples(split, objective.scored_examples(split)), totals);
  CHECK(std::abs(totals.loss() / loss - 1) <= loss_bound);
  for (const auto& [name, value] : subject.compute == DType::f32 ? fixture.under("metric.") : Arrays()) {
    INFO(name);
    CHECK(objective.metrics(totals).find(name).value_or(-1) == Approx(value[0]).margin(1e-5));
  }

  Learner learner(objective, weights, options);
  learner.accumulate(1, first_examples(split, options.batch));
  // The options of a question pull against each other, so PyTorch's own bf16 comes near the usual ceiling.
  const bool cancels = subject.compute == DType::bf16 && fixture.arrays.contains("metric.calibration_error");
  fixture.bf16.check_parameters(subject, "gradient.", read_pool(weights, pools::kGradients),
                                fixture.under("gradient."), (cancels ? 2 : 1) * tolerance(subject));
  learner.update(1, 1);
  CHECK(std::abs(learner.result().loss / loss - 1) <= loss_bound);
}

}  // namespace

TEST_CASE("classifiers and embedders and decision models agree with PyTorch") {
  const std::string name = GENERATE("bert-classes", "bert-several", "dinov2-classes", "contrastive",
                                    "contrastive-causal", "decision", "decision-causal");
  INFO(name);
  const Scratch scratch;
  const StoredFixture fixture(source_path("tests/data/objectives/" + name + ".safetensors"));
  const ItemDataset dataset = fixture_dataset(fixture, parse_json(fixture.config, name), scratch);
  const ItemSchema& schema = dataset.codec().items();
  const ModelConfig model = stored_model_config(fixture.config, name, data_shape(schema));
  std::unique_ptr<ItemObjective> objective;
  read_stored_section(fixture.config, name, "objective",
                      [&](Settings& part) { objective = read_item_objective(part, model, schema); });
  const ItemSplit& split = dataset.split("train");
  objective->prepare_training(split);
  for (const Subject& subject : subjects()) {
    // The examples need more than two slots.
    check_encoder_fixture(fixture, *objective, split, subject, {.micro_batch = 2, .batch = split.count()});
    if (!subject.slow)
      check_encoder_fixture(fixture, *objective, split, subject,
                            {.micro_batch = 16, .recompute = true, .batch = split.count()});
  }
}

}  // namespace dew::test
