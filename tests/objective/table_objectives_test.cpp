#include <algorithm>
#include <nlohmann/json.hpp>

#include "io/json/settings.h"
#include "model/fixture.h"
#include "objective/fed.h"
#include "objective/table/event_objective.h"
#include "objective/table/forecast_objective.h"
#include "objective/table_scores.h"
#include "support/catch.h"
#include "support/paths.h"

// scripts/fixtures/make_sequence_fixtures.py and make_forecast_fixtures.py write and describe the files.
namespace dew::test {
namespace {

struct TableFixture : StoredFixture {
  explicit TableFixture(const std::string& name)
      : StoredFixture(source_path("tests/data/objectives/" + name + ".safetensors")) {
    const Json whole = parse_json(config, name);
    for (const Json& column : whole["columns"]) {
      schema.columns.push_back({.name = column["name"],
                                .type = column["labels"].empty() ? Column::Type::real : Column::Type::text,
                                .labels = column["labels"],
                                .mean = column["mean"],
                                .deviation = column["deviation"],
                                .counts = column["counts"]});
    }
    if (schema.find("end")) schema.end_column = "end";
    Settings settings(whole["model"], name);
    model = read_model_config(settings, {});
    read_stored_section(config, name, "objective", [&](Settings& part) {
      objective = read_table_objective(part, model, schema, nullptr);
    });
    objective->set_scoring({});
    read_sequences();
  }

  void read_sequences() {
    for (const float length : arrays.at("lengths"))
      sequences.push_back({.events = Events(schema.columns.size(), std::llround(length))});
    auto value = arrays.at("cells").begin();
    for (size_t place = 0; place < schema.columns.size(); ++place) {
      const Column& column = schema.columns[place];
      for (EventSequence& sequence : sequences) {
        for (float& cell : sequence.events.column(place))
          cell = column.is_real() ? column.normalize(*value++) : *value++;
      }
    }
  }

  /// Checks the loss and every gradient, over two micro-batches, and then the scores.
  void check(const Fed& fed, int64_t examples, const Subject& subject) const {
    INFO("on " << subject.name << " in " << name_of(subject.compute));
    const std::unique_ptr<Backend> backend = subject.make();
    Weights weights(*backend, fed.parameters(), subject.compute);
    set_weights(weights, under("initial."));
    Learner learner(fed, weights, {.micro_batch = examples - 2});
    learner.accumulate(1, rows_from(0, examples));
    bf16.check_parameters(subject, "gradient.", read_pool(weights, pools::kGradients), under("gradient."),
                          tolerance(subject));
    learner.update(1, 1);
    CHECK(std::abs(learner.result().loss / arrays.at("loss")[0] - 1) <=
          bf16.bound(subject, "loss", tolerance(subject)));
    check_scores(*objective, subject, under("initial."), sequences, under("metric."));
  }

  /// Packs the last view of each sequence in the example's bin, and gives it the negatives of `step`.
  Tally fill_bin(Inputs& inputs, int64_t slot, int64_t example, int64_t step) const {
    const auto& events = dynamic_cast<const EventObjective&>(*objective);
    std::vector<AskedView> views;
    for (size_t index = 0; const EventSequence& sequence : sequences) {
      if (std::llround(arrays.at("bins")[index++]) == example)
        views.push_back(events.ask({sequence.events, sequence.events.length() - 1 - model.context, 0}));
    }
    if (arrays.contains("negatives")) {
      const std::span<int32_t> ids = inputs.get<int32_t>("target.1.negatives");
      for (size_t index = 0; index < ids.size(); ++index) {
        ids[index] = static_cast<int32_t>(arrays.at("negatives")[step * ids.size() + index]);
        inputs.get<float>("target.1.corrections")[index] =
            arrays.at("corrections")[step * ids.size() + index];
      }
    }
    return events.fill_example(inputs, slot, views);
  }

  ModelConfig model;
  TableSchema schema;
  std::unique_ptr<TableObjective> objective;
  std::vector<EventSequence> sequences;
};

constexpr int64_t kSparseBatch = 3;

struct SparseRun {
  Arrays weights;
  std::vector<float> norms;
};

/// Takes the fixture's steps, and checks that none leaves a gradient behind.
SparseRun train_sparsely(const TableFixture& fixture, const Subject& subject, int64_t micro_batch,
                         bool lists_rows, double clip) {
  const OptimizerConfig adamw{.muon = false,
                              .lr = 0.01,
                              .adamw_lr = 0.01,
                              .embedding_lr = 0.01,
                              .beta1 = 0.8,
                              .beta2 = 0.95,
                              .weight_decay = 0.3,
                              .clip = clip};
  const StepOptions options{
      .optimizer = adamw, .micro_batch = micro_batch, .batch = lists_rows ? kSparseBatch : 0};
  int64_t step = 0;
  const Fed fed(*fixture.objective, [&](Inputs& inputs, int64_t slot, int64_t example) {
    return fixture.fill_bin(inputs, slot, example, step);
  });
  const std::unique_ptr<Backend> backend = subject.make();
  Weights weights(*backend, fed.parameters(), subject.compute);
  set_weights(weights, fixture.under("initial."));
  const auto tables = std::ranges::count(fed.parameters(), Role::sparse_embedding, &ParameterSpec::role);
  REQUIRE(tables > 0);
  CHECK(std::ssize(StepGraphs(fed, weights, options).touched_rows) == (lists_rows ? tables : 0));

  Learner learner(fed, weights, options);
  SparseRun run;
  for (const int64_t first : {0, 2, 1, 0}) {
    learner.accumulate(step + 1, rows_from(first, kSparseBatch));
    learner.update(++step, 1);
    run.norms.push_back(static_cast<float>(learner.result().gradient_norm));
    const HostView gradients(weights.memory(), pools::kGradients, weights.layout().trainable_size());
    CHECK(std::ranges::count(gradients.values(), 0.F) == weights.layout().trainable_size());
  }
  run.weights = read_pool(weights, pools::kWeights);
  return run;
}

Arrays movements(Arrays weights, const Arrays& initial) {
  for (auto& [name, values] : weights)
    std::ranges::transform(values, initial.at(name), values.begin(), std::minus());
  return weights;
}

}  // namespace

TEST_CASE("packed events with joint targets or sampled labels agree with PyTorch on each sequence alone") {
  const std::string name = GENERATE("joint-rope", "joint-learned", "sampled-tied", "sampled-untied");
  INFO(name);
  const TableFixture fixture(name);
  const Fed fed(*fixture.objective, [&](Inputs& inputs, int64_t slot, int64_t example) {
    return fixture.fill_bin(inputs, slot, example, 0);
  });
  for (const Subject& subject : subjects())
    fixture.check(fed, std::llround(fixture.arrays.at("bins").back()) + 1, subject);
}

TEST_CASE("the forecaster agrees with PyTorch") {
  const TableFixture fixture("forecast");
  const auto& objective = dynamic_cast<const ForecastObjective&>(*fixture.objective);
  const size_t columns = fixture.schema.columns.size();
  const ForecastOrigins origins(std::make_unique<RawSequences>(fixture.sequences, columns), fixture.schema,
                                {.context = fixture.model.context, .horizon = 3});
  const std::vector<size_t> targets = objective.target_columns();
  const Fed fed(objective, [&](Inputs& inputs, int64_t slot, int64_t example) {
    Tally tally;
    objective.fill_example(inputs, slot, origins.read(example % origins.count()),
                           targets.at(example / origins.count()), tally);
    return tally;
  });
  for (const Subject& subject : subjects())
    fixture.check(fed, origins.count() * std::ssize(targets), subject);
}

TEST_CASE("sparse updates are PyTorch's SparseAdam whether their rows are listed or searched") {
  const std::string name = GENERATE("sampled-tied", "sampled-untied");
  const TableFixture fixture(name);
  const Arrays initial = fixture.under("initial.");
  for (const Subject& subject : subjects()) {
    INFO(name << " on " << subject.name << " in " << name_of(subject.compute));
    // Without clipping, the order of the norm's sum changes no bit.
    CHECK(train_sparsely(fixture, subject, 2, /*lists_rows=*/true, 0).weights ==
          train_sparsely(fixture, subject, 2, /*lists_rows=*/false, 0).weights);
    if (subject.compute != DType::f32) continue;
    for (const auto& [micro_batch, lists_rows] : {std::pair(3, false), {3, true}, {2, true}, {1, true}}) {
      INFO("micro-batches of " << micro_batch << ", listed " << lists_rows);
      const SparseRun run = train_sparsely(fixture, subject, micro_batch, lists_rows, 1);
      check_close(movements(run.weights, initial), movements(fixture.under("trained."), initial), 3e-4);
      CHECK(relative_error(run.norms, fixture.arrays.at("norms")) <= tolerance(subject));
    }
  }
}

}  // namespace dew::test
