#include "objective/text/dpo.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "io/json/settings.h"

namespace dew {
namespace {

// The sums in Tally::extras.
constexpr size_t kWins = 0;
constexpr size_t kChosenSum = 1;
constexpr size_t kRejectedSum = 2;

LossTerm preference_term() {
  return {.name = "preference"};
}

LossTerm chosen_term(double weight = 0) {
  return {.name = "chosen", .weight = static_cast<float>(weight)};
}

/// One slot of the inputs that have a row for each token.
class PairRows {
 public:
  /// Starts as padding, in which each row sees only itself.
  PairRows(Inputs& inputs, int64_t slot)
      : ids_(inputs.cleared<TokenId>("ids", slot)),
        next_ids_(inputs.cleared<TokenId>("next_ids", slot)),
        positions_(inputs.cleared<int32_t>("positions", slot)),
        bounds_(inputs.cleared<int32_t>("bounds", slot)),
        extents_(inputs.cleared<int32_t>("extents", slot)),
        sides_(inputs.cleared<int32_t>("sides", slot)),
        mask_(inputs.cleared<float>("mask", slot)) {
    for (int64_t row = 0; row < std::ssize(ids_); ++row) set_range(bounds_, row, {row, row + 1});
  }

  /// `side` is the chosen reply's index among all of the batch's.
  void add(const PreferencePair& pair, int64_t shared, int64_t side) {
    const int64_t prompt = used_ + pair.chosen.rows() - shared;  // its first row
    for (int64_t position = shared; position < pair.chosen.rows(); ++position) {
      const int64_t row = prompt - 1 - (position - shared);
      set_row(row, pair.chosen, position, {row, prompt + shared}, side);
      chosen_targets_ += mask_[row];
    }
    for (int64_t position = 0; position < pair.rejected.rows(); ++position)
      set_row(prompt + position, pair.rejected, position, {prompt, prompt + position + 1}, side + 1);
    used_ = prompt + pair.rejected.rows();
  }

  int64_t used() const { return used_; }
  double chosen_targets() const { return chosen_targets_; }

 private:
  static void set_range(std::span<int32_t> ranges, int64_t row, Range range) {
    ranges[2 * row] = static_cast<int32_t>(range.begin);
    ranges[2 * row + 1] = static_cast<int32_t>(range.end);
  }

  void set_row(int64_t row, const PreferencePair::Side& tokens, int64_t position, Range keys, int64_t side) {
    ids_[row] = tokens.ids[position];
    next_ids_[row] = tokens.ids[position + 1];
    mask_[row] = tokens.weights[position + 1];
    positions_[row] = static_cast<int32_t>(position);
    sides_[row] = static_cast<int32_t>(side);
    set_range(bounds_, row, keys);
    set_range(extents_, row, {0, tokens.rows()});
  }

  std::span<TokenId> ids_, next_ids_;
  std::span<int32_t> positions_, bounds_, extents_, sides_;
  std::span<float> mask_;
  int64_t used_ = 0;
  double chosen_targets_ = 0;
};

}  // namespace

int64_t max_shared_rows(const ModelConfig& model) {
  const int64_t rows = model.window > 0 ? model.window : INT64_MAX;
  return model.is_long(rows) ? model.rope_scaling.original_context : rows;
}

DpoObjective::DpoObjective(const ModelConfig& model, int64_t length, DpoConfig config)
    : model_context_(model.context),
      max_shared_rows_(max_shared_rows(model)),
      network_(scope(), model),
      config_(std::move(config)),
      packing_{.length = length, .conversations = 1},
      reference_{.base_hash = config_.reference_hash.value_or("")} {}

void DpoObjective::repack(ChatPacking packing) {
  // Each side has at least one row.
  packing_ = {packing.length, std::clamp<int64_t>(packing.length / 2, 1, packing.conversations)};
}

void DpoObjective::prepare(const Split& any) {
  const auto& split = any.as<TextSplit>();
  if (!split.holds_pairs()) {
    throw UsageError("{}: objective.kind dpo needs pairs of replies, from dew-window preferences",
                     split.folder().string());
  }
  if (const int64_t longest = std::ranges::max(conversation_lengths(split)) - 1; longest > model_context_) {
    throw UsageError(
        "{0}: has a conversation of {1} tokens, and the model's context is {2}; make it again with --context "
        "{2}",
        split.folder().string(), longest, model_context_);
  }
  packed_.try_emplace(&split, split, packing_, max_shared_rows_);
}

std::vector<LossTerm> DpoObjective::build(Builder& graph) const {
  const int64_t length = packing_.length;
  const auto per_token = [&](const char* name, DType dtype, int64_t width = 1) {
    return graph.batch_input(name, dtype, {length, width});
  };
  const Tensor ids = per_token("ids", DType::i32);
  const Tensor next_ids = per_token("next_ids", DType::i32);
  const Tensor mask = per_token("mask", DType::f32);
  const Tensor side_of_row = per_token("sides", DType::i32);
  AttentionInputs attending = sequence_inputs(graph, length, /*causal=*/false);
  attending.extents = per_token("extents", DType::i32, 2);
  const auto log_probabilities = [&](const std::string& name) {  // [sides, 1]
    const Tensor hidden = network_(graph, ids, attending);
    const Tensor of_tokens =
        layers::log_probabilities(graph, name, hidden, network_.head(graph), next_ids, mask);
    return layers::segment_sum(graph, name + ".sums", of_tokens, side_of_row, sides());
  };

  Tensor reference = graph.batch_input("reference", DType::f32, {sides(), 1});
  if (!config_.reference_hash)
    graph.without_gradients(WeightSet::base, [&] { reference = log_probabilities("reference"); });
  const Tensor log_ratios = layers::add(graph, "log_ratios", log_probabilities("policy"), reference, -1);
  const Tensor betas = graph.batch_input("betas", DType::f32, {sides(), 1});  // beta, -beta, beta, ...
  const Tensor margins = layers::pool(graph, "margins", log_ratios, betas, 2);

  LossTerm term = preference_term();
  term.scores = layers::logistic_loss(graph, term.name, margins,
                                      term.declare_targets(graph, DType::i32, packing_.conversations));
  if (!graph.options().training) term.outputs = log_ratios;

  // The reference's share is a constant, so the gradient is that of the cross-entropy.
  LossTerm chosen = chosen_term(config_.sft_weight);
  chosen.scores = layers::as_loss(graph, chosen.name, layers::scale(graph, log_ratios, -1),
                                  chosen.declare_targets(graph, DType::i32, sides()));
  return {term, chosen};
}

Tally DpoObjective::fill(Inputs& inputs, std::span<const Example> examples) const {
  Tally tally;
  for (int64_t slot = 0; const Example& example : examples) {
    // There are none yet while the base itself is scored.
    const auto known = reference_.by_split.find(example.split);
    const std::span<const float> reference =
        known == reference_.by_split.end()
            ? std::span<const float>()
            : std::span(known->second).subspan(example.index * sides(), sides());
    tally += fill_window(inputs, slot++, packed_.at(example.split).read(example.index), reference);
  }
  return tally;
}

Tally DpoObjective::fill_window(Inputs& inputs, int64_t slot, std::span<const PreferencePair> pairs,
                                std::span<const float> reference) const {
  const LossTerm term = preference_term();
  PairRows rows(inputs, slot);
  const std::span<float> betas = inputs.cleared<float>("betas", slot);
  const std::span<float> is_chosen = inputs.cleared<float>(chosen_term().weights_input(), slot);
  for (int64_t side = 0; const PreferencePair& pair : pairs) {
    is_chosen[side] = 1;
    rows.add(pair, pair.shared_rows(max_shared_rows_), slot * sides() + side);
    betas[side++] = static_cast<float>(config_.beta);
    betas[side++] = static_cast<float>(-config_.beta);
  }
  std::ranges::copy(reference, inputs.cleared<float>("reference", slot).begin());
  std::fill_n(inputs.cleared<int32_t>(term.targets_input(), slot).begin(), pairs.size(), 1);
  std::fill_n(inputs.cleared<float>(term.weights_input(), slot).begin(), pairs.size(), 1.F);

  return {.counts = {static_cast<double>(pairs.size()), rows.chosen_targets()}, .tokens = rows.used()};
}

void DpoObjective::tally_outputs(Inputs& inputs, std::span<const float> outputs, int64_t /*batch_size*/,
                                 Tally& tally) const {
  const std::span<const float> weights = inputs.get<float>(preference_term().weights_input());
  tally.extras.resize(kRejectedSum + 1);
  for (size_t pair = 0; 2 * pair < outputs.size(); ++pair) {
    if (weights[pair] == 0) continue;
    const float chosen = outputs[2 * pair];
    const float rejected = outputs[2 * pair + 1];
    // Every pair is a tie at the start, which is as good as chance.
    tally.extras[kWins] += chosen == rejected ? 0.5 : static_cast<double>(chosen > rejected);
    tally.extras[kChosenSum] += chosen;
    tally.extras[kRejectedSum] += rejected;
  }
}

Metrics DpoObjective::metrics(const Evaluation& evaluation) const {
  const std::vector<double>& sums = evaluation.tally.extras;
  const double pairs = evaluation.tally.counts.front();
  Metrics all;
  all.add("loss", evaluation.loss());
  all.add("reward_accuracy", sums[kWins] / pairs);
  all.add("reward_margin", config_.beta * (sums[kChosenSum] - sums[kRejectedSum]) / pairs);
  all.add("reward_chosen", config_.beta * sums[kChosenSum] / pairs);
  all.add("reward_rejected", config_.beta * sums[kRejectedSum] / pairs);
  all.add_count("targets", pairs);
  return all;
}

bool DpoObjective::can_rank_by(std::string_view metric) const {
  return metric == "loss" || metric == "reward_accuracy";
}

Metrics PairLikelihoods::metrics(const Evaluation& evaluation) const {
  const std::vector<double>& sums = evaluation.tally.extras;
  const double pairs = evaluation.tally.counts.front();
  Metrics all;
  all.add("accuracy", sums[kWins] / pairs);
  all.add("logprob_chosen", sums[kChosenSum] / pairs);
  all.add("logprob_rejected", sums[kRejectedSum] / pairs);
  all.add_count("pairs", pairs);
  return all;
}

std::unique_ptr<Objective> read_dpo_objective(Settings& settings, const ModelConfig& model,
                                              const Dataset& dataset) {
  DpoConfig config;
  config.beta = settings.number("beta", config.beta, Settings::kPositive);
  config.sft_weight = settings.number("sft_weight", config.sft_weight, Settings::kFromZero);
  config.reference_hash = settings.text("reference_hash");
  return std::make_unique<DpoObjective>(model, dataset.context(), std::move(config));
}

}  // namespace dew
