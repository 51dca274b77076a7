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
/// A real target's median or point estimate, in the table's units.
double central_value(const EventFeed& feed, size_t target, std::span<const float> outputs);

}  // namespace dew
