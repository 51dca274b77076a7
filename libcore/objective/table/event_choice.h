#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "objective/table/event_feed.h"
#include "objective/table/mixture.h"

// What scoring and predicting both read off a head's outputs, so that a score measures the predictions.
namespace dew {

/// The distinct labels of a sequence so far, in the order in which they first came.
class SeenLabels {
 public:
  void add(float cell) {
    const auto id = static_cast<int32_t>(cell);
    if (id >= kFirstLabelId && set_.insert(id).second) ids_.push_back(id);
  }
  std::span<const int32_t> ids() const { return ids_; }

 private:
  std::unordered_set<int32_t> set_;
  std::vector<int32_t> ids_;
};

/// The logit of a label that is left out. Sampling needs finite ones.
constexpr float kExcludedLogit = -1e30F;

inline void exclude(std::span<float> logits, std::span<const int32_t> ids) {
  for (const int32_t id : ids) logits[id] = kExcludedLogit;
}

/// The first of the likeliest labels, or kMaskId if none is left.
int32_t likeliest_id(std::span<const float> logits);
/// From 1, among the labels, with ties going to the lower id. Nothing for what is no label, or is excluded.
std::optional<int64_t> rank_of(std::span<const float> logits, int32_t id);

LogisticMixture mixture_of(const EventFeed& feed, size_t target, std::span<const float> outputs);
/// In the table's units. A gap from a mixture is rounded as the table's times are.
double real_value(const EventFeed& feed, size_t target, double scaled);

/// The likeliest label's id, or a real's median or point estimate on the model's scale.
double best_guess(const EventFeed& feed, size_t target, std::span<const float> outputs);

/// A label is plausible if it is at least this share as likely as the likeliest.
constexpr float kPlausibleShare = 0.25F;
/// A real is plausible within the central interval that holds this share of the mass.
constexpr double kPlausibleInterval = 0.8;

/// The guess for a target that follows others. Its best guess from the history alone, `marginal`, is right
/// most often, and stands if it is plausible by `outputs`, which are given those others. Else it is the best
/// guess by them, as always for a point estimate.
double plausible_guess(const EventFeed& feed, size_t target, double marginal, std::span<const float> outputs);

}  // namespace dew
