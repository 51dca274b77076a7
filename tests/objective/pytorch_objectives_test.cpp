#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "checkpoint/recorded_config.h"
#include "io/json/settings.h"
#include "model/fixture.h"
#include "objective/fed.h"
#include "objective/graph_scorer.h"
#include "objective/items/diffusion.h"
#include "objective/items/item_kinds.h"
#include "objective/items/jepa.h"
#include "objective/items/supervised.h"
#include "objective/table/event_objective.h"
#include "objective/table_scores.h"
#include "objective/text/masked_text.h"
#include "support/byte_vocabulary.h"
#include "support/catch.h"
#include "support/paths.h"

// scripts/fixtures/make_event_fixtures.py and make_item_fixtures.py write and describe the files.
namespace dew::test {
namespace {

constexpr int64_t kStoredEvents = 12;

TableSchema shop_schema() {
  return {.columns = {{.name = "action", .labels = {"buy", "cart", "view"}},
                      {.name = "amount", .type = Column::Type::real, .deviation = 2},
                      {.name = "store", .labels = {"a", "b"}},
                      {.name = "wait", .type = Column::Type::real, .deviation = 2}}};
}

struct ObjectiveFixture : StoredFixture {
  ObjectiveFixture(const std::string& name, int64_t vocab_size = 0)
      : StoredFixture(source_path("tests/data/objectives/" + name + ".safetensors")) {
    const Json whole = parse_json(config, name);
    DataShape data{.vocab_size = vocab_size};
    if (whole.contains("schema")) {
      std::optional<Tokenizer> tokenizer;
      if (whole["schema"].contains("text_length")) tokenizer = Tokenizer::parse(byte_vocabulary(), "bytes");
      schema = ItemSchema::from_json(whole["schema"], tokenizer, name);
      data = data_shape(schema);
    }
    Settings settings(whole["model"], name);
    model = read_model_config(settings, data);
  }

  int64_t examples() const { return std::ssize(arrays.at(arrays.contains("pads") ? "pads" : "labels")); }
  int64_t at(const char* array, int64_t example) const { return std::llround(arrays.at(array)[example]); }

  MaskPlan mask_plan(int64_t example, int64_t first_row, int64_t end_row) const {
    MaskPlan result;
    for (int64_t row = first_row; row < end_row; ++row)
      result.actions.push_back(static_cast<MaskPlan::Action>(at("actions", example * model.context + row)));
    return result;
  }

  template <class Value>
  std::vector<Value> row(const char* array, int64_t example) const {
    const std::vector<float>& all = arrays.at(array);
    const int64_t size = std::ssize(all) / examples();
    return {all.begin() + example * size, all.begin() + (example + 1) * size};
  }

  Item item(int64_t example) const {
    Item result{.ids = row<TokenId>("ids", example), .label = arrays.at("labels")[example]};
    result.ids.resize(at("lengths", example));
    if (!schema.image) return result;
    result.image = Image(*schema.image);
    result.image.bytes = row<uint8_t>("pixels", example);
    return result;
  }

  /// Checks the loss and every gradient, over two micro-batches.
  Evaluation check(const Objective& objective, const Subject& subject, bool recompute = false) const {
    INFO("on " << subject.name << " in " << name_of(subject.compute));
    const std::unique_ptr<Backend> backend = subject.make();
    Weights weights(*backend, objective.parameters(), subject.compute);
    set_weights(weights, under("initial."));
    GraphScorer scorer(objective, weights, examples());
    Evaluation totals;
    scorer.add_batch(examples(), objective.fill(scorer.inputs(), rows_from(0, examples())), totals);
    // In an evaluation the weights are their own teacher.
    const Arrays teacher = under("teacher.");
    const double loss_bound = bf16.bound(subject, "loss", tolerance(subject));
    if (teacher.empty()) CHECK(std::abs(totals.loss() / arrays.at("loss")[0] - 1) <= loss_bound);

    HostView average(weights.memory(), pools::kAverage, weights.layout().trainable_size());
    for (const auto& [name, values] : teacher)
      std::ranges::copy(values, part_of(average.values(), weights.layout().at(name)).begin());
    average.push();

    Learner learner(objective, weights, {.micro_batch = examples() - 1, .recompute = recompute});
    learner.accumulate(1, rows_from(0, examples()));
    bf16.check_parameters(subject, "gradient.", read_pool(weights, pools::kGradients), under("gradient."),
                          tolerance(subject));
    learner.update(1, 1);
    CHECK(std::abs(learner.result().loss / arrays.at("loss")[0] - 1) <= loss_bound);
    return totals;
  }

  ModelConfig model;
  ItemSchema schema;
};

Events events_of(const ObjectiveFixture& fixture, int64_t example) {
  Events events(4, kStoredEvents);
  for (int64_t column = 0; column < 4; ++column) {
    std::copy_n(&fixture.arrays.at("cells")[(example * 4 + column) * kStoredEvents], kStoredEvents,
                events.column(column).begin());
  }
  return events;
}

/// The fixtures are models of the first release, whose configs recorded these keys.
EventTask stored_task(const ObjectiveFixture& fixture) {
  Json config = parse_json(fixture.config, "fixture");
  Json& objective = config["objective"];
  objective.emplace("target_offset", objective.value("kind", "") == "masked" ? 0 : 1);
  objective.emplace("inputs", Json::array());
  objective.emplace("real_loss", "squared");
  complete_recorded_config(config);
  EventTask task;
  read_stored_section(to_line(config), "fixture", "objective",
                      [&](Settings& part) { task = EventTask::read(part, shop_schema(), fixture.model); });
  return task;
}

/// The windows, without their padding.
std::vector<EventSequence> sequences_of(const ObjectiveFixture& fixture) {
  std::vector<EventSequence> sequences(fixture.examples());
  for (int64_t example = 0; example < fixture.examples(); ++example) {
    const Events window = events_of(fixture, example);
    Events& events = sequences[example].events = Events(4, kStoredEvents - fixture.at("pads", example));
    for (size_t column = 0; column < 4; ++column)
      std::ranges::copy(window.column(column).last(events.length()), events.column(column).begin());
  }
  return sequences;
}

}  // namespace

TEST_CASE("each objective of tables agrees with PyTorch") {
  const std::string name = GENERATE("causal", "causal-offset", "final-value", "next-occurrence", "masked");
  INFO(name);
  const ObjectiveFixture fixture(name, 0);
  const EventTask task = stored_task(fixture);
  const EventObjective objective(fixture.model, shop_schema(), task);
  const Fed fed(objective, [&](Inputs& inputs, int64_t item, int64_t example) {
    const Events events = events_of(fixture, example);
    const EventView view{events, fixture.at("starts", example), fixture.at("pads", example)};
    const int64_t first_row = std::max<int64_t>(view.first_valid - view.start, 0);
    return objective.fill_example(
        inputs, item,
        std::array{objective.ask(view, fixture.mask_plan(example, first_row, fixture.model.context))});
  });
  for (const Subject& subject : subjects()) {
    const Evaluation totals = fixture.check(fed, subject);
    for (size_t index = 0; subject.compute == DType::f32 && index < task.targets.size(); ++index) {
      if (!task.targets[index].class_weights.empty()) continue;  // its count is no count of rows
      CHECK(totals.terms[index].metric_sum / totals.tally.counts[index] ==
            Approx(fixture.arrays.at("accuracy_or_mae")[index]));
    }
  }
}

TEST_CASE("the scores of each objective of tables agree with PyTorch") {
  const std::string name = GENERATE("causal", "causal-offset", "final-value", "next-occurrence", "masked");
  INFO(name);
  const ObjectiveFixture fixture(name, 0);
  EventTask task = stored_task(fixture);
  // PyTorch cannot repeat the scorer's draws, so every event is selected and kept.
  task.masking = {.rate = 1, .mask_share = 0, .random_share = 0};
  task.packs = GENERATE(false, true);
  EventObjective objective(fixture.model, shop_schema(), task);
  objective.set_scoring({});
  const Json scores = read_json_file(source_path("tests/data/objectives/scores.json")).at(name);
  Arrays expected;
  for (const auto& metric : scores.items()) expected[metric.key()] = {metric.value().get<float>()};
  for (const Subject& subject : subjects())
    check_scores(objective, subject, fixture.under("initial."), sequences_of(fixture), expected);
}

TEST_CASE("the masked objective of text agrees with PyTorch") {
  const ObjectiveFixture fixture("masked-text", kVocabSize);
  const int64_t context = fixture.model.context;
  const MaskedTextObjective objective(fixture.model, Tokenizer::parse(byte_vocabulary(), "bytes"), context,
                                      {}, kVocabSize - 1);
  const Fed fed(objective, [&](Inputs& inputs, int64_t item, int64_t example) {
    const auto first = fixture.arrays.at("cells").begin() + example * context;
    const std::vector<TokenId> ids(first, first + context - fixture.at("pads", example));
    return objective.fill_example(inputs, item, ids, fixture.mask_plan(example, 0, std::ssize(ids)));
  });
  for (const Subject& subject : subjects()) fixture.check(fed, subject);
}

TEST_CASE("each objective of images and labelled text agrees with PyTorch") {
  const std::string name =
      GENERATE("supervised-classes", "supervised-clips", "supervised-text", "supervised-causal", "flow",
               "flow-image", "cosine-v", "cosine-noise", "jepa");
  INFO(name);
  const ObjectiveFixture fixture(name);
  std::unique_ptr<ItemObjective> objective;
  read_stored_section(fixture.config, name, "objective", [&](Settings& part) {
    objective = read_item_objective(part, fixture.model, fixture.schema);
  });
  const auto fill = [&](Inputs& inputs, int64_t slot, int64_t example) {
    const Item item = fixture.item(example);
    if (const auto* jepa = dynamic_cast<const JepaObjective*>(objective.get()))
      return jepa->fill_masked(inputs, slot, item, fixture.row<int32_t>("visible", example));
    return dynamic_cast<const DiffusionObjective&>(*objective)
        .fill_corrupted(inputs, slot, item,
                        {fixture.arrays.at("times")[example], fixture.row<float>("noise", example),
                         fixture.at("dropped", example) == 1});
  };
  const auto* supervised = dynamic_cast<const SupervisedObjective*>(objective.get());
  const auto pack = [&](Inputs& inputs, std::span<const Example> examples) {
    return supervised->pack_items(inputs, std::ssize(examples),
                                  [&](int64_t index) { return fixture.item(examples[index].index); });
  };
  const Fed fed = supervised != nullptr ? Fed(*objective, pack) : Fed(*objective, fill);
  for (const Subject& subject : subjects())
    fixture.check(fed, subject, /*recompute=*/name == "cosine-v" || name == "jepa");
}

TEST_CASE("a future or padded event never changes a causal prediction") {
  const ObjectiveFixture fixture("causal", 0);
  const int64_t width = fixture.model.width;
  const int64_t context = fixture.model.context;
  std::vector<ParameterSpec> parameters;
  const TableSchema schema = shop_schema();
  const EventTask task = stored_task(fixture);
  const EventFeed feed(ParameterScope{parameters}, fixture.model, schema, task);
  for (const Subject& subject : subjects()) {
    const std::unique_ptr<Backend> backend = subject.make();
    Weights weights(*backend, parameters, subject.compute);
    set_weights(weights, fixture.under("initial."));
    Builder graph(weights.layout(), weights.options(1));
    const Tensor hidden = graph.output(layers::cast(graph, feed.build(graph), DType::f32));
    Executor executor(graph.finish(), weights.memory());
    Inputs inputs(executor.graph());
    constexpr int64_t kPad = 3;
    // The inputs themselves are changed, so that only attention keeps padding out.
    const auto states = [&](std::optional<int64_t> changed_row) {
      const Events events = events_of(fixture, 0);
      feed.fill(inputs, 0, std::array{EventView{events, 0, kPad}});
      if (changed_row) inputs.get<int32_t>("ids.0")[*changed_row] = kOtherId;
      if (changed_row) inputs.get<float>("features")[*changed_row * feed.shape().real_features()] += 5;
      executor.run(inputs, 1);
      std::vector<float> values(context * width);
      executor.download(hidden, std::span(values));
      return values;
    };
    const std::vector<float> before = states(std::nullopt);
    CHECK(std::ranges::all_of(before, [](float value) { return std::isfinite(value); }));
    for (int64_t changed = 0; changed < context; ++changed) {
      const std::vector<float> after = states(changed);
      for (int64_t row = kPad; row < context; ++row) {
        INFO(subject.name << ": row " << row << " after a change to " << changed);
        const bool is_same = std::ranges::equal(std::span(before).subspan(row * width, width),
                                                std::span(after).subspan(row * width, width));
        CHECK(is_same == (changed < kPad || changed > row));
      }
    }
  }
}

}  // namespace dew::test
