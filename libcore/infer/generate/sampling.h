#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "constraint/token_mask.h"
#include "infer/generate/logit_scans.h"
#include "infer/generate/ranking.h"

namespace dew {

/// How logits become a token. The rules apply in the order listed.
struct SamplingRules {
  double repetition_penalty = 1;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  double temperature = 1;  // 0 is greedy
  int64_t top_k = 0;       // 0 is off
  double top_p = 1;
  double min_p = 0;

  bool has_penalties() const {
    return repetition_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0;
  }
};

/// The distinct ids that penalties apply to, so that their cost does not grow with the output.
class History {
 public:
  struct Seen {
    TokenId id = 0;
    int64_t times = 0;  // in the output; 0 for an id that only the prompt has
  };

  History() = default;
  History(std::span<const TokenId> prompt, std::span<const TokenId> output);

  void add_output(TokenId id) { ++entry(id).times; }
  std::span<const Seen> seen() const { return seen_; }

 private:
  Seen& entry(TokenId id);

  std::vector<Seen> seen_;
  std::unordered_map<TokenId, size_t> places_;  // in seen_
};

struct TokenLogprob {
  TokenId id = 0;
  float logprob = 0;
};

/// The raw log-probabilities, before any sampling rule, of a token and of the top alternatives.
struct TokenLogprobs {
  float logprob = 0;
  std::vector<TokenLogprob> top;
};

/// Applies sampling rules. It holds only scratch memory, so one serves any number of requests in turn.
/// Logits must be finite. Of equal logits, the lowest id ranks first.
class TokenChooser {
 public:
  /// Samples from the tokens that the rules leave, using `uniform` in [0, 1). With `allowed`, which is not
  /// empty, the rules see no other token.
  TokenId choose(std::span<const float> logits, const History& history, const SamplingRules& rules,
                 double uniform, const TokenMask* allowed = nullptr);

  TokenLogprobs logprobs(std::span<const float> logits, TokenId id, int64_t alternatives);

 private:
  std::span<const float> penalised(std::span<const float> logits, const History& history,
                                   const SamplingRules& rules);
  TokenId draw(std::span<const float> logits, const SamplingRules& rules, double uniform);
  double total_weight(std::span<const float> logits, const SoftmaxParams& softmax);
  TokenId draw_by_id(double point) const;
  TokenId draw_by_rank(std::span<const float> logits, SoftmaxParams softmax, const SamplingRules& rules,
                       double uniform);

  std::vector<float> penalised_;
  std::vector<float> allowed_;  // the logits of the allowed tokens
  std::vector<float> weights_;  // unnormalised probabilities
  std::vector<float> block_sums_;
  Ranking ranking_;
};

}  // namespace dew
