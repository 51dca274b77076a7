#pragma once

#include <functional>
#include <utility>

#include "objective/objective.h"

namespace dew::test {

/// An objective whose examples come from a function.
class Fed final : public Objective {
 public:
  using Filler = std::function<Tally(Inputs&, int64_t item, int64_t example)>;
  Fed(const Objective& inner, Filler filler)
      : Objective(inner.parameters()), inner_(inner), filler_(std::move(filler)) {}
  /// For an objective that packs its examples.
  using Packer = std::function<MicroBatch(Inputs&, std::span<const Example>)>;
  Fed(const Objective& inner, Packer packer)
      : Objective(inner.parameters()), inner_(inner), packer_(std::move(packer)) {}

  MicroBatch pack(Inputs& inputs, std::span<const Example> examples) const override {
    return packer_ ? packer_(inputs, examples) : Objective::pack(inputs, examples);
  }
  int64_t examples(const Split& /*split*/) const override { return 0; }
  int64_t tokens_per_example() const override { return inner_.tokens_per_example(); }
  std::vector<LossTerm> build(Builder& graph) const override { return inner_.build(graph); }
  Tally fill(Inputs& inputs, std::span<const Example> examples) const override {
    if (packer_) return packer_(inputs, examples).tally;
    Tally tally;
    for (int64_t item = 0; item < std::ssize(examples); ++item)
      tally += filler_(inputs, item, examples[item].index);
    return tally;
  }

 private:
  const Objective& inner_;
  Filler filler_;
  Packer packer_;
};

}  // namespace dew::test
