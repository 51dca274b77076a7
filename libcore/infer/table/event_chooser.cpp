#include "infer/table/event_chooser.h"

#include <algorithm>
#include <cmath>

#include "objective/table/event_choice.h"

namespace dew {
namespace {

std::vector<float> softmax(std::span<const float> logits) {
  const float largest = std::ranges::max(logits);
  double total = 0;
  std::vector<float> shares;
  for (const float logit : logits)
    total += shares.emplace_back(logit == kExcludedLogit ? 0 : std::exp(logit - largest));
  for (float& share : shares) share = total > 0 ? static_cast<float>(share / total) : 0;
  return shares;
}

}  // namespace

bool predicts_gap(const TableModel& model) {
  return std::ranges::any_of(model.feed.shape().targets, [&](const EventShape::Target& target) {
    return target.column == model.schema.gap_place() && target.components > 0;
  });
}

EventChooser::EventChooser(TableModel& model, PredictionOptions options)
    : model_(model), options_(std::move(options)), heads_(model.feed, model.weights) {}

void EventChooser::choose(std::span<float> hidden, std::span<const Row> rows) {
  const std::vector<EventShape::Target>& targets = model_.feed.shape().targets;
  const bool describes = options_.probabilities || options_.top > 0 || !options_.quantiles.empty();
  for (const Row& row : rows) row.prediction->targets.resize(targets.size());
  std::vector<float> sums(hidden.begin(), hidden.end());
  for (size_t target = 0; target < targets.size(); ++target) {
    const std::optional<size_t> earlier = targets[target].follows;
    const auto without_seen = [&](int64_t row, std::span<float> outputs) {
      if (!rows[row].excluded.empty()) exclude(outputs, rows[row].excluded[target]);
      return outputs;
    };
    std::vector<double> picks(rows.size());  // as best_guess() gives them
    if (describes || !earlier || !draws(target)) {
      heads_.marginal(target, hidden, {}, [&](int64_t row, std::span<float> outputs, float /*loss*/) {
        describe(target, without_seen(row, outputs), rows[row].prediction->targets[target]);
        if (!draws(target)) picks[row] = best_guess(model_.feed, target, outputs);
        if (draws(target) && !earlier) picks[row] = draw(target, outputs, *rows[row].prediction);
      });
    }
    if (earlier) {
      std::vector<float> given;
      for (const Row& row : rows)
        given.push_back(row.prediction->targets[*earlier].cell(model_.feed.column_of(*earlier)));
      heads_.conditional(target, sums, given, {}, [&](int64_t row, std::span<float> outputs, float /*loss*/) {
        without_seen(row, outputs);
        picks[row] = draws(target) ? draw(target, outputs, *rows[row].prediction)
                                   : plausible_guess(model_.feed, target, picks[row], outputs);
      });
    }
    for (size_t row = 0; row < rows.size(); ++row) {
      Prediction::Target& picked = rows[row].prediction->targets[target];
      if (targets[target].classes > 0) {
        picked.id = static_cast<int32_t>(picks[row]);
      } else {
        picked.value = real_value(model_.feed, target, picks[row]);
      }
    }
  }
}

void EventChooser::describe(size_t target, std::span<const float> outputs, Prediction::Target& described) {
  const Column& column = model_.feed.column_of(target);
  if (model_.feed.shape().targets[target].components > 0) {
    for (const double share : options_.quantiles) {
      const double scaled = mixture_of(model_.feed, target, outputs).quantile(share);
      described.quantiles.push_back(real_value(model_.feed, target, scaled));
    }
  }
  if (column.labels.empty()) return;
  const std::span<const float> logits = outputs.subspan(kFirstLabelId);
  if (options_.probabilities) described.probabilities = softmax(logits);
  if (options_.top == 0) return;
  described.top = labels_.logprobs(logits, 0, std::min(options_.top, std::ssize(logits))).top;
  std::erase_if(described.top, [&](const TokenLogprob& one) { return logits[one.id] == kExcludedLogit; });
}

bool EventChooser::draws(size_t target) const {
  const EventShape::Target& shape = model_.feed.shape().targets[target];
  return options_.draws() && (shape.classes > 0 || shape.components > 0);
}

/// Only labels can be drawn: not padding, an unseen label or a missing one.
double EventChooser::draw(size_t target, std::span<const float> outputs, const Prediction& prediction) {
  const Random random = prediction.random(options_.seed);
  if (model_.feed.column_of(target).is_real()) {
    return mixture_of(model_.feed, target, outputs)
        .draw(options_.rules.temperature, random.uniform(target), random.fork("value").uniform(target));
  }
  if (likeliest_id(outputs) == kMaskId) return kMaskId;
  return kFirstLabelId +
         labels_.choose(outputs.subspan(kFirstLabelId), {}, options_.rules, random.uniform(target));
}

}  // namespace dew
