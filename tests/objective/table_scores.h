#pragma once

#include "model/trial.h"
#include "objective/table/table_objective.h"
#include "support/catch.h"

namespace dew::test {

/// Scores the sequences as `dew-sample score` does, and checks each metric that `expected` has. In bf16 that
/// is only the losses, since a rounding can turn a hit into a miss.
inline void check_scores(const TableObjective& objective, const Subject& subject, const Arrays& initial,
                         std::span<const EventSequence> sequences, const Arrays& expected) {
  const std::unique_ptr<Backend> backend = subject.make();
  Weights weights(*backend, objective.parameters(), subject.compute);
  set_weights(weights, initial);
  Evaluation totals;
  objective.make_sequence_scorer(weights)->add(sequences, totals, nullptr);
  const Metrics metrics = objective.metrics(totals);
  REQUIRE(expected.contains("loss"));
  for (const auto& [name, value] : expected) {
    INFO(name << " on " << subject.name << " in " << name_of(subject.compute));
    if (subject.compute == DType::f32 || name.starts_with("loss"))
      CHECK(metrics.find(name).value() == Approx(value.front()).epsilon(tolerance(subject)));
  }
}

}  // namespace dew::test
