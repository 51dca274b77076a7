#include "objective/table/event_choice.h"

#include <algorithm>

#include "data/table/event_time.h"

namespace dew {

int32_t likeliest_id(std::span<const float> logits) {
  int32_t best = kMaskId;
  float largest = kExcludedLogit;
  for (size_t id = kFirstLabelId; id < logits.size(); ++id) {
    if (logits[id] <= largest) continue;
    largest = logits[id];
    best = static_cast<int32_t>(id);
  }
  return best;
}

std::optional<int64_t> rank_of(std::span<const float> logits, int32_t id) {
  const float own = logits[id];
  if (id < kFirstLabelId || own == kExcludedLogit) return std::nullopt;
  int64_t rank = 1;
  for (const float logit : logits.first(id).subspan(kFirstLabelId))
    rank += static_cast<int64_t>(logit >= own);
  for (const float logit : logits.subspan(id + 1)) rank += static_cast<int64_t>(logit > own);
  return rank;
}

LogisticMixture mixture_of(const EventFeed& feed, size_t target, std::span<const float> outputs) {
  return LogisticMixture(outputs, feed.scale_of(target).scaled_lowest(feed.column_of(target)));
}

double real_value(const EventFeed& feed, size_t target, double scaled) {
  const EventShape::Target& shape = feed.shape().targets[target];
  const double value = feed.scale_of(target).value(feed.column_of(target), scaled);
  return shape.components > 0 && shape.column == feed.schema().gap_place() ? rounded_gap(feed.schema(), value)
                                                                           : value;
}

double best_guess(const EventFeed& feed, size_t target, std::span<const float> outputs) {
  const EventShape::Target& shape = feed.shape().targets[target];
  if (shape.classes > 0) return likeliest_id(outputs);
  return shape.components > 0 ? mixture_of(feed, target, outputs).quantile(0.5) : outputs.front();
}

double plausible_guess(const EventFeed& feed, size_t target, double marginal,
                       std::span<const float> outputs) {
  const EventShape::Target& shape = feed.shape().targets[target];
  if (shape.components > 0 && mixture_of(feed, target, outputs).covers(marginal, kPlausibleInterval))
    return marginal;
  const double best = best_guess(feed, target, outputs);
  const auto logit = [&](double id) { return outputs[static_cast<size_t>(id)]; };
  return shape.classes > 0 && logit(marginal) >= logit(best) + std::log(kPlausibleShare) ? marginal : best;
}

}  // namespace dew
