#include "objective/text/causal.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "io/json/settings.h"

namespace dew {
namespace {

bool is_packed(const TextSplit& split) {
  return split.is_chat() && split.documents() > split.windows();
}

}  // namespace

CausalObjective::CausalObjective(const ModelConfig& model, Tokenizer tokenizer, int64_t window_context,
                                 bool isolate_documents)
    : model_context_(model.context),
      network_(scope(), model),
      tokenizer_(std::move(tokenizer)),
      isolate_documents_(isolate_documents),
      has_bounds_(isolate_documents || model.is_long(std::min(model.context, window_context))),
      length_(std::min(model.context, window_context)) {}

void CausalObjective::repack(ChatPacking packing) {
  packing_ = packing;
  length_ = packing.length;
  has_bounds_ = true;
}

void CausalObjective::prepare(const Split& any) {
  const auto& split = any.as<TextSplit>();
  if (split.holds_pairs()) {
    throw UsageError(
        "{}: holds preference pairs, which only objective.kind dpo takes; to learn the chosen replies alone, "
        "make the dataset with dew-window chat",
        split.folder().string());
  }
  if (split.is_chat() && packing_) {
    repacked_.try_emplace(&split, split, *packing_);
    return;
  }
  if (split.is_chat() && split.max_inputs() > length_) {
    throw UsageError(
        "{0}: has windows of {1} tokens, and {2} of {3} would cut their conversations; make it again with "
        "--context {3}",
        split.folder().string(), split.max_inputs(),
        length_ == model_context_ ? "the model's context" : "the training data's context", length_);
  }
  has_bounds_ = has_bounds_ || is_packed(split);
}

int64_t CausalObjective::pieces(const TextSplit& split) const {
  return split.is_chat() ? 1 : divide_up(split.context(), length_);
}

int64_t CausalObjective::examples(const Split& split) const {
  if (const auto found = repacked_.find(&split); found != repacked_.end()) return found->second.windows();
  const auto& text = split.as<TextSplit>();
  return text.is_chat() ? text.windows() : text.pieces(length_);
}

CausalObjective::Tokens CausalObjective::declare_tokens(Builder& graph) const {
  Tokens tokens{.ids = graph.batch_input("ids", DType::i32, {length_, 1}),
                .attending = {.positions = graph.batch_input("positions", DType::i32, {length_, 1}),
                              .length = length_}};
  if (has_bounds_) tokens.attending.bounds = graph.batch_input("bounds", DType::i32, {length_, 2});
  return tokens;
}

std::vector<LossTerm> CausalObjective::build(Builder& graph) const {
  LossTerm term = next_token();
  const auto [ids, attending] = declare_tokens(graph);
  const layers::Targets targets = term.declare_targets(graph, DType::i32, length_);

  // Padding is on the right, so no scored position attends to it.
  const Tensor hidden = network_(graph, ids, attending);
  term.scores = layers::cross_entropy(graph, term.name, hidden, network_.head(graph), targets);
  return {term};
}

Tally CausalObjective::fill(Inputs& inputs, std::span<const Example> examples) const {
  std::vector<TokenId> ids;
  std::vector<float> weights;
  Tally tally;
  for (int64_t slot = 0; slot < std::ssize(examples); ++slot) {
    const auto& split = examples[slot].split->as<TextSplit>();
    if (const auto found = repacked_.find(&split); found != repacked_.end()) {
      const RepackedChat::Window window = found->second.read(examples[slot].index);
      tally += fill_example(inputs, slot, window.ids, window.weights);
      bound_documents(inputs, slot, window.openings, std::ssize(window.ids) - 1);
      continue;
    }
    if (split.is_chat() && (split.max_inputs() > length_ || (is_packed(split) && !has_bounds_))) {
      throw InternalError("the split {} of {} was not prepared", split.name(), split.folder().string());
    }
    ids.resize(split.context() + 1);
    weights.resize(ids.size());
    const int64_t window = examples[slot].index / pieces(split);
    const int64_t first = examples[slot].index % pieces(split) * length_;
    const int64_t count = std::min(split.read(window, ids, weights) - first, length_ + 1);
    std::vector<int64_t> openings;
    if (isolate_documents_ || split.is_chat()) openings = split.isolate_documents(window, weights);
    for (int64_t& place : openings) place -= first;
    tally += fill_example(inputs, slot, std::span(ids).subspan(first, count),
                          std::span(weights).subspan(first, count));
    if (has_bounds_) bound_documents(inputs, slot, openings, count - 1);
  }
  return tally;
}

void CausalObjective::bound_documents(Inputs& inputs, int64_t slot, std::span<const int64_t> openings,
                                      int64_t used) const {
  const std::span<int32_t> positions = inputs.get<int32_t>("positions").subspan(slot * length_, length_);
  const std::span<int32_t> bounds = inputs.get<int32_t>("bounds").subspan(2 * slot * length_, 2 * length_);
  int64_t start = 0;
  for (int64_t row = 0; row < length_; ++row) {
    if (row == used || std::ranges::binary_search(openings, row)) start = row;
    // The padding is a document of its own, since a document's length decides its LongRoPE factors.
    const auto next = std::ranges::upper_bound(openings, row);
    const int64_t end = row >= used ? length_ : std::min(used, next == openings.end() ? used : *next);
    positions[row] = static_cast<int32_t>(row - start);
    bounds[2 * row] = static_cast<int32_t>(start);
    bounds[2 * row + 1] = static_cast<int32_t>(end);
  }
}

Tally CausalObjective::fill_example(Inputs& inputs, int64_t slot, std::span<const TokenId> ids,
                                    std::span<const float> weights) const {
  const auto padded_copy = [&]<class T>(const std::string& name, std::span<const T> values) {
    std::ranges::copy(values, inputs.cleared<T>(name, slot).begin());
  };
  padded_copy("ids", ids.first(ids.size() - 1));
  padded_copy(next_token().targets_input(), ids.subspan(1));
  padded_copy(next_token().weights_input(), weights.subspan(1));
  const std::span<int32_t> positions = inputs.get<int32_t>("positions").subspan(slot * length_, length_);
  std::iota(positions.begin(), positions.end(), 0);

  Tally tally{.counts = {0}, .tokens = std::ssize(ids) - 1};
  for (size_t index = 1; index < ids.size(); ++index) {
    tally.counts[0] += weights[index];
    tally.bytes += weights[index] * static_cast<double>(tokenizer_.text_bytes(ids[index - 1], ids[index]));
  }
  return tally;
}

std::unique_ptr<Objective> read_causal_objective(Settings& settings, const ModelConfig& model,
                                                 const Dataset& dataset) {
  // A window of text holds one id past its context, so there is no further target.
  settings.integer("target_offset", 1, 1, 1);
  return std::make_unique<CausalObjective>(model, dataset.codec().tokenizer(), dataset.context(),
                                           settings.boolean("isolate_documents", false));
}

}  // namespace dew
