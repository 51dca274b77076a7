#include <cmath>

#include "model/fixture.h"
#include "objective/graph_scorer.h"
#include "support/catch.h"

namespace dew::test {
namespace {

void for_each_fixture(FunctionRef<void(const Fixture&, const Subject&, ModelTrial&)> check) {
  const std::vector<std::string> names = fixture_names();
  REQUIRE(names.size() >= 2);
  for (const std::string& name : names) {
    const Fixture fixture(name);
    for (const Subject& subject : subjects()) {
      INFO(name << " on " << subject.name << " in " << name_of(subject.compute));
      ModelTrial trial(subject, fixture.model, fixture.rows, fixture.initial);
      check(fixture, subject, trial);
    }
  }
}

/// How far training has moved each weight. It is small beside the weight, and would hide in it.
Arrays movement(const Fixture& fixture, const Subject& subject, Arrays weights) {
  const double noise = subject.compute == DType::f32 ? 1e-12 : 1e-3;
  for (auto& [name, values] : weights) {
    for (size_t index = 0; index < values.size(); ++index) {
      values[index] -= fixture.initial.at(name)[index];
      // Softmax cancels a bias of keys that are not rotated. Its gradient is rounding noise, which AdamW
      // scales up to whole steps.
      if (name.ends_with("qkv.bias") && std::abs(fixture.gradients.at(name)[index]) < noise)
        values[index] = 0;
    }
  }
  return weights;
}

/// In nats.
double loss_bound(const Fixture& fixture, const Subject& subject, int64_t step) {
  const double loss = fixture.losses[step - 1];
  return loss * fixture.bf16.bound(subject, "loss", tolerance(subject) / loss);
}

}  // namespace

TEST_CASE("logits and loss agree with PyTorch") {
  for_each_fixture([](const Fixture& fixture, const Subject& subject, ModelTrial& trial) {
    CHECK(relative_error(trial.logits(fixture.batch), fixture.logits) <=
          fixture.bf16.bound(subject, "logits", tolerance(subject)));

    GraphScorer scorer(trial.objective, trial.weights, fixture.batch);
    Evaluation totals;
    const Tally tally = trial.objective.fill(scorer.inputs(), rows_from(0, fixture.batch));
    scorer.add_batch(fixture.batch, tally, totals);
    CHECK(std::abs(totals.loss() - fixture.losses[0]) <= loss_bound(fixture, subject, 1));
  });
}

TEST_CASE("every gradient agrees with PyTorch") {
  for_each_fixture([](const Fixture& fixture, const Subject& subject, ModelTrial& trial) {
    Learner learner(trial.objective, trial.weights, {.micro_batch = fixture.batch});
    learner.accumulate(1, rows_from(0, fixture.batch));
    // Rounding to bf16 moves some inputs of a ReLU across 0, where its slope jumps.
    const bool jumps = subject.compute == DType::bf16 && fixture.model.activation == op::Activation::relu;
    fixture.bf16.check_parameters(subject, "gradient.", trial.read(pools::kGradients), fixture.gradients,
                                  tolerance(subject) * (jumps ? 2 : 1));
  });
}

TEST_CASE("ten optimiser steps agree with PyTorch") {
  for_each_fixture([](const Fixture& fixture, const Subject& subject, ModelTrial& trial) {
    // A batch is a whole micro-batch and a smaller one.
    Learner learner(trial.objective, trial.weights, {.optimizer = fixture.optimizer, .micro_batch = 2});
    const int64_t steps = std::ssize(fixture.losses);
    REQUIRE(steps == 10);
    std::vector<double> norm_errors;
    for (int64_t step = 1; step <= steps; ++step) {
      INFO("step " << step);
      learner.accumulate(step, rows_from((step - 1) * fixture.batch, fixture.batch));
      learner.update(step, fixture.schedule.scale_at(step, steps));
      const StepResult result = learner.result();
      CHECK(std::abs(result.loss - fixture.losses[step - 1]) <= loss_bound(fixture, subject, step));
      // In bf16 the weights drift, and norms over heads this small magnify that: PyTorch's own bf16 run of
      // the qwen3 fixture strays 5% from its float64 one, even with an f32 residual stream.
      const bool drifts = subject.compute == DType::bf16 && fixture.model.qk_norm && step > 3;
      norm_errors.push_back(std::abs(result.gradient_norm / fixture.gradient_norms[step - 1] - 1));
      CHECK(norm_errors.back() <=
            fixture.bf16.bound(subject, "gradient_norm.", tolerance(subject) * (drifts ? 3 : 1)));
    }
    fixture.bf16.check_median(subject, "gradient_norm.", norm_errors);
    // Both optimisers scale small gradients up, and their errors with them.
    fixture.bf16.check_parameters(
        subject, "movement.", movement(fixture, subject, trial.read(pools::kWeights)),
        movement(fixture, subject, fixture.final), subject.compute == DType::f32 ? 3e-4 : 0.4);
  });
}

}  // namespace dew::test
