#include "infer/generate/sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"

namespace dew {
namespace {

constexpr double kLargest = std::numeric_limits<float>::max();
constexpr double kSmallest = std::numeric_limits<float>::min();
/// A top-k this small is found in one quick pass, and the other tokens then need no weights.
constexpr int64_t kFewTokens = 128;

float finite(double value) {
  return static_cast<float>(std::clamp(value, -kLargest, kLargest));
}

/// Inverse CDF: returns the index that `point` falls on, and makes `point` relative to that weight's start.
/// If rounding leaves it past the end, returns the last non-zero weight.
int64_t inverse_cdf(std::span<const float> weights, double& point) {
  int64_t last = 0;
  for (int64_t index = 0; index < std::ssize(weights); ++index) {
    if (point < weights[index]) return index;
    point -= weights[index];
    if (weights[index] > 0) last = index;
  }
  point += weights[last];
  return last;
}

}  // namespace

History::History(std::span<const TokenId> prompt, std::span<const TokenId> output) {
  for (const TokenId id : prompt) entry(id);
  for (const TokenId id : output) add_output(id);
}

History::Seen& History::entry(TokenId id) {
  const auto [place, is_new] = places_.try_emplace(id, seen_.size());
  if (is_new) seen_.push_back({.id = id});
  return seen_[place->second];
}

TokenId TokenChooser::choose(std::span<const float> logits, const History& history,
                             const SamplingRules& rules, double uniform, const TokenMask* allowed) {
  logits = penalised(logits, history, rules);
  if (allowed == nullptr) return draw(logits, rules, uniform);
  // A very low logit would not do: a high temperature could still draw it.
  return allowed->nth(draw(allowed->select(logits, allowed_), rules, uniform));
}

TokenId TokenChooser::draw(std::span<const float> logits, const SamplingRules& rules, double uniform) {
  const auto best = static_cast<TokenId>(argmax(logits));
  if (rules.temperature == 0) return best;
  const SoftmaxParams softmax{.largest = logits[best],
                              .scale = finite(std::max(1 / rules.temperature, kSmallest)),
                              .floor = static_cast<float>(rules.min_p)};
  const bool has_top_k = rules.top_k > 0 && rules.top_k < std::ssize(logits);
  if (has_top_k && rules.top_k <= kFewTokens) {
    const std::vector<TokenId> ids = likeliest(logits, rules.top_k);
    std::vector<float> few(ids.size());
    std::ranges::transform(ids, few.begin(), [&](TokenId id) { return logits[id]; });
    return ids[draw_by_rank(few, softmax, rules, uniform)];
  }
  if (has_top_k || rules.top_p < 1) return draw_by_rank(logits, softmax, rules, uniform);
  return draw_by_id(uniform * total_weight(logits, softmax));
}

std::span<const float> TokenChooser::penalised(std::span<const float> logits, const History& history,
                                               const SamplingRules& rules) {
  if (!rules.has_penalties()) return logits;
  const double repetition = rules.repetition_penalty;
  penalised_.assign(logits.begin(), logits.end());
  for (const auto& [id, times] : history.seen()) {
    const float repeated = finite(logits[id] > 0 ? logits[id] / repetition : logits[id] * repetition);
    const double frequent = static_cast<double>(times) * rules.frequency_penalty;
    penalised_[id] = times == 0 ? repeated : finite(repeated - rules.presence_penalty - frequent);
  }
  return penalised_;
}

/// Fills weights_ and block_sums_. The likeliest token gets the weight 1.
double TokenChooser::total_weight(std::span<const float> logits, const SoftmaxParams& softmax) {
  weights_.resize(logits.size());
  block_sums_.resize(divide_up(std::ssize(logits), kWeightBlock));
  weigh(logits, softmax, weights_, block_sums_);
  return std::accumulate(block_sums_.begin(), block_sums_.end(), 0.0);
}

TokenId TokenChooser::draw_by_id(double point) const {
  const int64_t first = inverse_cdf(block_sums_, point) * kWeightBlock;
  const int64_t count = std::min(kWeightBlock, std::ssize(weights_) - first);
  return static_cast<TokenId>(first + inverse_cdf(std::span(weights_).subspan(first, count), point));
}

/// Each filter keeps a prefix of the ranking, so together they keep the smallest of three masses.
TokenId TokenChooser::draw_by_rank(std::span<const float> logits, SoftmaxParams softmax,
                                   const SamplingRules& rules, double uniform) {
  const float floor = std::exchange(softmax.floor, 0);  // top-p sees the tokens that min-p will drop
  total_weight(logits, softmax);
  ranking_.rank(logits, weights_, softmax.largest);
  Ranking::Prefix kept = ranking_.whole();
  if (rules.top_k > 0 && rules.top_k < kept.count) kept = ranking_.first(rules.top_k);
  if (rules.top_p < 1) kept = ranking_.reaching(rules.top_p * kept.mass);
  if (floor > 0) {
    const int64_t likely = std::ranges::count_if(weights_, [&](float weight) { return weight >= floor; });
    if (likely < kept.count) kept = ranking_.first(likely);
  }
  return ranking_.reaching(std::nextafter(uniform * kept.mass, kept.mass)).last;
}

TokenLogprobs TokenChooser::logprobs(std::span<const float> logits, TokenId id, int64_t alternatives) {
  const float largest = logits[argmax(logits)];
  const double log_sum = largest + std::log(total_weight(logits, {.largest = largest}));
  TokenLogprobs token{.logprob = finite(logits[id] - log_sum)};
  for (const TokenId other : likeliest(logits, alternatives)) {
    token.top.push_back({other, finite(logits[other] - log_sum)});
  }
  return token;
}

}  // namespace dew
