#include "objective/text/masked_text.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "data/text/text_dataset.h"
#include "io/json/settings.h"

namespace dew {
namespace {

LossTerm masked_tokens() {
  return {.name = "hidden_token"};
}

/// A padding token serves as well as a mask, since no window holds one.
TokenId read_mask_token(Settings& settings, const Tokenizer& tokenizer) {
  const std::optional<std::string> given = settings.text("mask_token");
  const std::vector<std::string> default_names = {"<mask>", "[MASK]", "<|mask|>",
                                                  "<pad>",  "[PAD]",  "<|pad|>"};
  for (const std::string& name : given ? std::vector{*given} : default_names) {
    const std::vector<TokenId> ids = tokenizer.encode(name, /*allow_special=*/true);
    if (ids.size() != 1 || !tokenizer.is_special(ids.front())) continue;
    settings.record("mask_token", name);
    return ids.front();
  }
  settings.refuse("mask_token",
                  "must name a special token of the tokenizer; add one with dew-tokenize convert --special "
                  "'<mask>', and make the dataset again");
}

}  // namespace

MaskedTextObjective::MaskedTextObjective(const ModelConfig& model, Tokenizer tokenizer,
                                         int64_t window_context, Masking masking, TokenId mask)
    : network_(scope(), model),
      tokenizer_(std::move(tokenizer)),
      length_(std::min(model.context, window_context)),
      masking_(masking),
      mask_(mask) {}

void MaskedTextObjective::prepare(const Split& split) {
  if (!split.as<TextSplit>().is_chat()) return;
  throw UsageError("{}: holds conversations, and objective.kind masked is for text and tables",
                   split.folder().string());
}

int64_t MaskedTextObjective::examples(const Split& split) const {
  return split.as<TextSplit>().pieces(length_);
}

std::vector<LossTerm> MaskedTextObjective::build(Builder& graph) const {
  LossTerm term = masked_tokens();
  const Tensor ids = graph.batch_input("ids", DType::i32, {length_, 1});
  const AttentionInputs attending = sequence_inputs(graph, length_, /*causal=*/false);
  const layers::Targets targets = term.declare_targets(graph, DType::i32, length_);
  const Tensor hidden = network_(graph, ids, attending);
  term.scores = layers::cross_entropy(graph, term.name, hidden, network_.head(graph), targets);
  return {term};
}

Tally MaskedTextObjective::fill(Inputs& inputs, std::span<const Example> examples) const {
  Tally tally;
  int64_t slot = 0;
  for (const Example& example : examples) {
    const auto& split = example.split->as<TextSplit>();
    std::vector<TokenId> ids(split.context() + 1);
    std::vector<float> weights(ids.size());
    const int64_t pieces = divide_up(split.context(), length_);
    const int64_t first = example.index % pieces * length_;
    // A window's last id opens the next window.
    const int64_t count = std::min(split.read(example.index / pieces, ids, weights) - 1 - first, length_);
    tally += fill_example(inputs, slot++, std::span(ids).subspan(first, count),
                          masking_.draw(count, example.random()));
  }
  return tally;
}

TokenId MaskedTextObjective::shown_for(TokenId id, MaskPlan::Action action, Random random) const {
  if (action == MaskPlan::Action::randomize)
    return static_cast<TokenId>(random.below(tokenizer_.vocab_size(), 0));
  return action == MaskPlan::Action::mask ? mask_ : id;
}

Tally MaskedTextObjective::fill_example(Inputs& inputs, int64_t slot, std::span<const TokenId> ids,
                                        const MaskPlan& mask_plan) const {
  const LossTerm term = masked_tokens();
  const auto shown = inputs.cleared<TokenId>("ids", slot);
  const auto targets = inputs.cleared<TokenId>(term.targets_input(), slot);
  const auto weights = inputs.cleared<float>(term.weights_input(), slot);
  fill_one_sequence(inputs, slot, 0, std::ssize(ids));

  Tally tally{.counts = {0}, .tokens = std::ssize(ids)};
  for (size_t row = 0; row < ids.size(); ++row) {
    shown[row] = shown_for(ids[row], mask_plan.actions[row], mask_plan.replacements.fork(row));
    if (mask_plan.actions[row] == MaskPlan::Action::unselected) continue;
    targets[row] = ids[row];
    tally.counts[0] += weights[row] = 1;
    tally.bytes += static_cast<double>(tokenizer_.text_bytes(row > 0 ? ids[row - 1] : kNoToken, ids[row]));
  }
  return tally;
}

std::unique_ptr<Objective> read_masked_text_objective(Settings& settings, const ModelConfig& model,
                                                      const Dataset& dataset) {
  settings.integer("target_offset", 0, 0, 0);
  const Tokenizer& tokenizer = dataset.codec().tokenizer();
  const Masking masking = Masking::read(settings, std::min(model.context, dataset.context()));
  return std::make_unique<MaskedTextObjective>(model, tokenizer, dataset.context(), masking,
                                               read_mask_token(settings, tokenizer));
}

}  // namespace dew
