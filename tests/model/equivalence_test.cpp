#include <algorithm>
#include <cmath>

#include "graph/logits.h"
#include "model/fixture.h"
#include "model/text_transformer.h"
#include "support/catch.h"
#include "support/thread_scope.h"
#include "train/distributed/device_mesh.h"

// Ways of doing the same work that must give the same results.
namespace dew::test {
namespace {

void for_each_family(FunctionRef<void(Fixture&, const Subject&)> check) {
  for (const std::string name : {"gpt2", "qwen3", "layer-norm-ntk", "lora-llama"}) {
    for (const Subject& subject : subjects()) {
      INFO(name << " on " << subject.name << " in " << name_of(subject.compute));
      Fixture fixture(name);
      check(fixture, subject);
    }
  }
}

/// Replaces the fixture's rows by random ones with these numbers of targets, and lets the model take them.
void lengthen(Fixture& fixture, int64_t context, const std::vector<int64_t>& targets) {
  fixture.model.context = context;
  if (fixture.model.position == Position::learned) {
    std::vector<float>& table = fixture.initial.at("position_embedding.weight");
    table.resize(context * fixture.model.width);
    for (size_t index = 0; index < table.size(); ++index) table[index] = 0.2F * Random(1).normal(index);
  }
  fixture.rows.clear();
  for (const int64_t count : targets) {
    const Random random(fixture.rows.size());
    Row& row = fixture.rows.emplace_back();
    for (int64_t index = 0; index <= std::max<int64_t>(count, 1); ++index) {
      row.ids.push_back(static_cast<TokenId>(random.below(kVocabSize, index)));
      row.weights.push_back(count > 0 ? 1 : 0);
    }
  }
}

struct Trained {
  double loss = 0;
  Arrays gradients;
  Arrays weights;

  bool operator==(const Trained&) const = default;
};

/// Of the last of `steps` steps, each on all the rows.
Trained train(const Fixture& fixture, const Subject& subject, StepOptions options, int64_t steps = 1) {
  ModelTrial trial(subject, fixture.model, fixture.rows, fixture.initial);
  options.optimizer = fixture.optimizer;
  Learner learner(trial.objective, trial.weights, options);
  Arrays gradients;
  for (int64_t step = 1; step <= steps; ++step) {
    learner.accumulate(step, rows_from(0, std::ssize(fixture.rows)));
    gradients = trial.read(pools::kGradients);
    learner.update(step, 1);
  }
  const StepResult result = learner.result();
  REQUIRE(result.skipped == 0);
  return {.loss = result.loss, .gradients = gradients, .weights = trial.read(pools::kWeights)};
}

struct HeadResults {
  int64_t chunks = 0;
  Arrays arrays;  // the gradients, and the losses
};

/// Runs two items of a graph that was planned for three.
HeadResults run_head(const Fixture& fixture, const Subject& subject, int64_t chunk_bytes) {
  ModelTrial trial(subject, fixture.model, fixture.rows, fixture.initial);
  Builder graph(trial.weights.layout(),
                {.batch_size = 3, .compute = subject.compute, .training = true, .chunk_bytes = chunk_bytes});
  const LossTerm term = trial.objective.build(graph).front();
  graph.output(term.scores.losses);
  Executor executor(graph.finish(), trial.weights.memory());
  Inputs inputs(executor.graph());
  trial.objective.fill(inputs, rows_from(0, 2));
  inputs.get<float>(term.scale_input())[0] = 0.1F;
  executor.run(inputs, 2);

  HeadResults results{.arrays = trial.read(pools::kGradients)};
  results.arrays["losses"].resize(2 * fixture.model.context);
  executor.download(term.scores.losses, std::span(results.arrays["losses"]));
  for (const Op& op : executor.graph().ops)
    results.chunks += std::holds_alternative<op::CrossEntropy>(op) ? 1 : 0;
  return results;
}

/// The logits of the first two rows, which take turns to pass `pieces` tokens through one cache.
std::vector<float> decode(ModelTrial& trial, const std::vector<int64_t>& pieces) {
  const int64_t length = trial.model.context;
  Builder graph(trial.weights.layout(), trial.weights.options(length));
  const auto column = [&](const std::string& name) { return graph.batch_input(name, DType::i32, {1, 1}); };
  const AttentionInputs attending{.positions = column("positions"),
                                  .length = length,
                                  .cache_slots = 2 * length,
                                  .cache_starts = column("starts")};
  const TextTransformer network(trial.model);
  const Tensor hidden = network(graph, column("ids"), attending);
  const Tensor logits = graph.output(layers::logits(graph, "logits", hidden, network.head(graph)));
  Executor executor(graph.finish(), trial.weights.memory());
  Inputs inputs(executor.graph());

  std::vector<float> all(2 * length * kVocabSize);
  int64_t done = 0;
  for (const int64_t piece : pieces) {
    for (const int64_t lane : {0, 1}) {
      for (int64_t row = 0; row < piece; ++row) {
        inputs.get<TokenId>("ids")[row] = trial.objective.rows()[lane].ids[done + row];
        inputs.get<int32_t>("positions")[row] = static_cast<int32_t>(done + row);
        inputs.get<int32_t>("starts")[row] = static_cast<int32_t>(lane * length);
      }
      executor.run(inputs, piece);
      const std::vector<float> fresh = download_logits(executor, logits, piece);
      std::copy(fresh.begin(), fresh.end(), all.begin() + (lane * length + done) * kVocabSize);
    }
    done += piece;
  }
  return all;
}

}  // namespace

TEST_CASE("decoding with the cache gives the logits of the full forward pass") {
  for_each_family([](Fixture& fixture, const Subject& subject) {
    lengthen(fixture, 70, {70, 70});
    ModelTrial trial(subject, fixture.model, fixture.rows, fixture.initial);
    const std::vector<float> full = trial.logits(2);
    CHECK(relative_error(decode(trial, {1, 1, 37, 1, 26, 2, 1, 1}), full) <= tolerance(subject));
    CHECK(relative_error(decode(trial, {70}), full) <= tolerance(subject));
  });
}

TEST_CASE("a head in chunks gives the losses and gradients of a whole one") {
  for_each_family([](Fixture& fixture, const Subject& subject) {
    const HeadResults whole = run_head(fixture, subject, 1 << 20);
    REQUIRE(whole.chunks == 1);
    for (const int64_t chunk_bytes : {1, 1200}) {
      const HeadResults chunked = run_head(fixture, subject, chunk_bytes);
      CHECK(chunked.chunks > 3);
      check_close(chunked.arrays, whole.arrays, tolerance(subject));
    }
  });
}

TEST_CASE("rows of 10 and 100 and 0 targets give one gradient however they are batched") {
  for_each_family([](Fixture& fixture, const Subject& subject) {
    lengthen(fixture, 100, {10, 100, 0});
    for (const float dropout : {0.0F, 0.2F}) {
      fixture.model.dropout = dropout;
      const Trained together = train(fixture, subject, {.micro_batch = 3});
      for (const int64_t micro_batch : {1, 2}) {
        const Trained apart = train(fixture, subject, {.micro_batch = micro_batch});
        CHECK(std::abs(apart.loss - together.loss) <= tolerance(subject));
        check_close(apart.gradients, together.gradients, tolerance(subject));
      }
    }
  });
}

// Hidden: a test of the tools starts it under mpirun.
TEST_CASE("each of three ranks takes one row of 10 or 100 or 0 targets", "[.three-ranks]") {
  Ranks ranks(60);
  REQUIRE(ranks.count() == 3);
  const World world = ranks.world();
  for_each_family([&](Fixture& fixture, const Subject& subject) {
    lengthen(fixture, 100, {10, 100, 0});
    const Trained whole = train(fixture, subject, {.micro_batch = 3});
    ModelTrial trial(subject, fixture.model, fixture.rows, fixture.initial);
    const DeviceMesh mesh(ranks, trial.weights);
    Learner learner(trial.objective, trial.weights, {.optimizer = fixture.optimizer, .world = world}, ranks);
    CHECK(learner.accumulate(1, rows_from(world.rank, 1), world.rank).counts.front() == 110);

    const Arrays gradients = trial.read(pools::kGradients);
    const Shards shards = shards_for(fixture.optimizer, trial.weights.layout(), world);
    for (const auto& [name, expected] : whole.gradients) {
      const int64_t offset = trial.weights.layout().at(name).offset;
      for (const Range own : shards.own_in({offset, offset + std::ssize(expected)})) {
        const auto part = [&](const std::vector<float>& all) {
          return std::span(all).subspan(own.begin - offset, own.size());
        };
        CHECK(relative_error(part(gradients.at(name)), part(expected)) <= tolerance(subject));
      }
    }
    learner.update(1, 1);
    CHECK(learner.result().loss == Approx(whole.loss).epsilon(1e-6));
  });
}

TEST_CASE("the loss is a mean over targets and not over rows") {
  for_each_family([](Fixture& fixture, const Subject& subject) {
    lengthen(fixture, 100, {10, 100, 0});
    const auto loss_of = [&](std::vector<Row> rows) {
      Fixture part = fixture;
      part.rows = std::move(rows);
      return train(part, subject, {}).loss;
    };
    const double mean = (10 * loss_of({fixture.rows[0]}) + 100 * loss_of({fixture.rows[1]})) / 110;
    CHECK(std::abs(loss_of(fixture.rows) - mean) <= 1e-5);
    CHECK(loss_of({fixture.rows[2]}) == 0);
  });
}

TEST_CASE("recomputation and the number of threads change no bit of training with dropout") {
  for_each_family([](Fixture& fixture, const Subject& subject) {
    lengthen(fixture, subject.slow ? 20 : 150, {20, subject.slow ? 20 : 150, 7});
    fixture.model.dropout = 0.2F;
    const Trained first = train(fixture, subject, {.micro_batch = 2}, 3);
    for (const int threads : subject.thread_counts) {
      const ThreadScope scope(threads);
      for (const bool recompute : {false, true}) {
        INFO(threads << " threads, recompute " << recompute);
        CHECK(train(fixture, subject, {.micro_batch = 2, .recompute = recompute}, 3) == first);
      }
    }
    CHECK(train(fixture, subject, {.micro_batch = 2, .seed = 1}, 3).loss != first.loss);
  });
}

TEST_CASE("recomputation repeats the blocks' work and needs less memory") {
  for_each_family([](Fixture& fixture, const Subject& subject) {
    fixture.model.layers = 6;
    const auto backend = subject.make();
    const ListedObjective objective(fixture.model, {});
    const Weights weights(*backend, objective.parameters(), subject.compute);
    const Graph kept = StepGraphs(objective, weights, {.micro_batch = 16}).micro_batch;
    const Graph repeated = StepGraphs(objective, weights, {.micro_batch = 16, .recompute = true}).micro_batch;
    CHECK(repeated.flops() > 1.15 * kept.flops());
    CHECK(plan_memory(repeated, *backend).arena_bytes < plan_memory(kept, *backend).arena_bytes / 2);
  });
}

// PyTorch draws other masks, so it cannot judge this.
TEST_CASE("with dropout the loss changes as the gradient says") {
  for_each_family([](Fixture& fixture, const Subject& subject) {
    if (subject.compute != DType::f32) return;
    fixture.rows.resize(2);
    fixture.model.dropout = 0.3F;
    const Arrays gradients = train(fixture, subject, {}).gradients;
    const auto loss_at = [&](float step) {
      Fixture moved = fixture;
      for (const auto& [name, gradient] : gradients) {
        for (size_t index = 0; index < gradient.size(); ++index)
          moved.initial.at(name)[index] += step * gradient[index];
      }
      return train(moved, subject, {}).loss;
    };
    double squares = 0;
    for (const auto& [name, values] : gradients) {
      for (const float value : values) squares += value * value;
    }
    const auto step = static_cast<float>(2e-3 / std::sqrt(squares));
    CHECK((loss_at(step) - loss_at(-step)) / (2 * step) == Approx(squares).epsilon(2e-3));
  });
}

}  // namespace dew::test
