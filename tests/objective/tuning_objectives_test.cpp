#include <cmath>
#include <nlohmann/json.hpp>

#include "io/json/settings.h"
#include "model/fixture.h"
#include "model/gradient_check.h"
#include "model/lora/lora.h"
#include "objective/fed.h"
#include "objective/graph_scorer.h"
#include "objective/text/distill.h"
#include "objective/text/dpo.h"
#include "support/byte_vocabulary.h"
#include "support/catch.h"
#include "support/paths.h"
#include "train/step/memory_needs.h"

// scripts/fixtures/make_tuning_fixtures.py writes and describes the files.
namespace dew::test {
namespace {

ModelConfig model_from(const Json& section) {
  Settings settings(section, "test");
  return read_model_config(settings, {.vocab_size = kVocabSize});
}

struct TuningFixture : StoredFixture {
  explicit TuningFixture(const std::string& name)
      : StoredFixture(source_path("tests/data/objectives/" + name + ".safetensors")),
        settings(parse_json(config, name)),
        model(model_from(settings["model"])) {
    Settings train(settings, name);
    model.lora = read_lora(train, lora_targets(model), kVocabSize);
    for (int64_t first = 0; const float length : arrays.at("lengths")) {
      const auto ids = std::span(arrays.at("ids")).subspan(first, std::lround(length));
      const auto weights = std::span(arrays.at("target_weights")).subspan(first, ids.size());
      sequences.push_back({{ids.begin(), ids.end()}, {weights.begin(), weights.end()}});
      first += model.context + 1;
    }
  }

  /// Checks the training loss and every gradient, over two micro-batches of which the last is short.
  void check(const Objective& objective, int64_t examples, const Subject& subject, bool recompute) const {
    INFO("on " << subject.name << " in " << name_of(subject.compute));
    const std::unique_ptr<Backend> backend = subject.make();
    Weights weights(*backend, objective.parameters(), subject.compute);
    set_weights(weights, all_weights());
    Learner learner(objective, weights, {.micro_batch = examples - 1, .recompute = recompute});
    learner.accumulate(1, rows_from(0, examples));
    // These gradients are differences, and PyTorch's own bf16 is off by up to 6% on them.
    bf16.check_parameters(subject, "gradient.", read_pool(weights, pools::kGradients), under("gradient."),
                          subject.compute == DType::f32 ? tolerance(subject) : 0.1);
    learner.update(1, 1);
    CHECK(std::abs(learner.result().loss / arrays.at("loss")[0] - 1) <=
          bf16.bound(subject, "loss", tolerance(subject)));
  }

  Arrays all_weights() const {
    Arrays all = under("initial.");
    all.merge(under("frozen."));
    return all;
  }

  Json settings;
  ModelConfig model;
  std::vector<PreferencePair::Side> sequences;
};

/// Feeds `pairs` to an objective whose windows hold two.
Fed fed_pairs(const DpoObjective& objective, std::span<const PreferencePair> pairs,
              std::span<const float> reference) {
  return {objective, [&objective, pairs, reference](Inputs& inputs, int64_t slot, int64_t window) {
            const size_t count = std::min<size_t>(2, pairs.size() - 2 * window);
            return objective.fill_window(
                inputs, slot, pairs.subspan(2 * window, count),
                reference.empty() ? reference : reference.subspan(4 * window, 2 * count));
          }};
}

Metrics evaluate_pairs(const DpoObjective& objective, const Fed& fed, Weights& weights, int64_t windows) {
  GraphScorer scorer(objective, weights, windows);
  Evaluation totals;
  scorer.add_batch(windows, fed.fill(scorer.inputs(), rows_from(0, windows)), totals);
  return objective.metrics(totals);
}

PreferencePair random_pair(const Random& random, int64_t context) {
  const auto prompt = static_cast<int64_t>(1 + random.below(context - 1, 0));
  const auto side = [&](const char* name) {
    PreferencePair::Side tokens;
    const auto length = prompt + 1 + static_cast<int64_t>(random.fork(name).below(context - prompt + 1, 0));
    for (int64_t place = 0; place < length; ++place) {
      tokens.ids.push_back(
          static_cast<TokenId>(random.fork(place < prompt ? "prompt" : name).below(kVocabSize, place + 1)));
      tokens.weights.push_back(place < prompt ? 0 : 1);
    }
    return tokens;
  };
  PreferencePair pair;
  pair.chosen = side("chosen");
  pair.rejected = side("rejected");
  return pair;
}

}  // namespace

TEST_CASE("DPO agrees with PyTorch") {
  const std::string name = GENERATE("dpo", "dpo-sft", "dpo-lora");
  INFO(name);
  const TuningFixture fixture(name);
  DpoConfig config{.beta = fixture.settings["objective"]["beta"],
                   .sft_weight = fixture.settings["objective"]["sft_weight"]};
  if (!fixture.model.lora) config.reference_hash = "known";
  DpoObjective objective(fixture.model, 0, config);
  objective.repack({.length = 33, .conversations = 2});
  std::vector<PreferencePair> pairs;
  for (size_t side = 0; side < fixture.sequences.size(); side += 2)
    pairs.push_back({fixture.sequences[side], fixture.sequences[side + 1]});
  const std::span<const float> reference = fixture.arrays.at("reference");
  const Fed fed = fed_pairs(objective, pairs, reference.first(fixture.model.lora ? 0 : reference.size()));
  constexpr int64_t kWindows = 3;
  for (const Subject& subject : subjects())
    fixture.check(fed, kWindows, subject, /*recompute=*/name != "dpo");

  const std::vector<float>& rewards = fixture.arrays.at("rewards");
  double wins = 0;
  double margins = 0;
  for (size_t side = 0; side < rewards.size(); side += 2) {
    wins += rewards[side] > rewards[side + 1] ? 1 : 0;
    margins += rewards[side] - rewards[side + 1];
  }
  const std::unique_ptr<Backend> backend = subjects().front().make();
  Weights weights(*backend, objective.parameters());
  set_weights(weights, fixture.all_weights());
  const Metrics metrics = evaluate_pairs(objective, fed, weights, kWindows);
  CHECK(metrics.find("loss").value() == Approx(fixture.arrays.at("loss")[0]).epsilon(1e-4));
  CHECK(metrics.find("reward_accuracy") == wins / 5);
  CHECK(metrics.find("reward_margin").value() == Approx(margins / 5).margin(1e-5));
}

TEST_CASE("a pair that shares its prompt scores as its two conversations do alone") {
  Json section = {{"layers", 2}, {"width", 16}, {"heads", 2}, {"context", 14}};
  section.update(Json::parse(GENERATE(
      as<std::string>(), "{}", R"({"window": 9})", R"({"window": 3, "layer_types": ["sliding", "full"]})",
      R"({"rope_scaling": {"kind": "longrope", "factor": 2, "original_context": 7,
                           "short_factor": [1, 1, 1, 1], "long_factor": [2, 3, 4, 5]}})")));
  INFO(section);
  const ModelConfig model = model_from(section);
  PairLikelihoods objective(model, 0);
  objective.repack({.length = 4 * model.context, .conversations = 2});
  const std::unique_ptr<Backend> backend = subjects().front().make();
  Weights weights(*backend, objective.parameters());
  weights.edit([](std::span<float> flat) {
    for (size_t index = 0; index < flat.size(); ++index) flat[index] = 0.5F * Random(1).normal(index);
  });
  const auto alone = [&](const PreferencePair::Side& side) {
    ModelConfig exact = model;  // with no padding, which LongRoPE would count
    exact.context = side.rows();
    const auto targets = static_cast<double>(std::ranges::count(side.weights, 1.F));
    const ListedObjective causal(exact, {{side.ids, side.weights}});
    const Fed fed(causal, [&](Inputs& inputs, int64_t slot, int64_t /*example*/) {
      if (inputs.has("bounds")) fill_one_sequence(inputs, slot, 0, side.rows());
      return causal.fill(inputs, rows_from(0, 1));
    });
    return -targets * loss_of(fed, weights, rows_from(0, 1));
  };

  for (uint64_t seed = 0; seed < 12; ++seed) {
    const std::vector<PreferencePair> pairs = {random_pair(Random(seed), model.context),
                                               random_pair(Random(seed + 100), model.context)};
    const Metrics metrics = evaluate_pairs(objective, fed_pairs(objective, pairs, {}), weights, 1);
    CHECK(2 * metrics.find("logprob_chosen").value() ==
          Approx(alone(pairs[0].chosen) + alone(pairs[1].chosen)).epsilon(1e-5));
    CHECK(2 * metrics.find("logprob_rejected").value() ==
          Approx(alone(pairs[0].rejected) + alone(pairs[1].rejected)).epsilon(1e-5));
  }
}

TEST_CASE("distillation agrees with PyTorch") {
  const std::string name = GENERATE("distill", "distill-lora");
  INFO(name);
  const TuningFixture fixture(name);
  const DistillConfig config{.teacher_model = model_from(fixture.settings["teacher"]),
                             .alpha = fixture.settings["objective"]["alpha"],
                             .temperature = fixture.settings["objective"]["temperature"]};
  const DistillObjective objective(fixture.model, Tokenizer::parse(byte_vocabulary(), "bytes"),
                                   fixture.model.context, config);
  const Fed fed(objective, [&](Inputs& inputs, int64_t slot, int64_t example) {
    return objective.fill_example(inputs, slot, fixture.sequences[example].ids,
                                  fixture.sequences[example].weights);
  });
  for (const Subject& subject : subjects())
    fixture.check(fed, std::ssize(fixture.sequences), subject, /*recompute=*/name == "distill-lora");
}

TEST_CASE("distillation holds neither model's logits for a whole batch") {
  ModelConfig model = model_from({{"layers", 1}, {"width", 16}, {"heads", 2}, {"context", 1024}});
  model.vocab_size = 50'000;
  const DistillObjective objective(model, Tokenizer::parse(byte_vocabulary(), "bytes"), model.context,
                                   {.teacher_model = model});
  const std::unique_ptr<Backend> backend = subjects().front().make();
  const Weights weights(*backend, objective.parameters());
  constexpr int64_t kBatch = 8;
  const int64_t logit_bytes = kBatch * model.context * model.vocab_size * size_of(DType::f32);
  CHECK(memory_needs(objective, weights, {.micro_batch = kBatch}).activations < logit_bytes / 2);
}

}  // namespace dew::test
