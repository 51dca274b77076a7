#include "infer/generate/logit_rules.h"

#include <algorithm>

namespace dew {
namespace {

/// Whether `words` would be complete if its last id came next.
bool would_complete(std::span<const TokenId> ids, std::span<const TokenId> words) {
  return words.size() <= ids.size() &&
         std::ranges::equal(ids.last(words.size() - 1), words.first(words.size() - 1));
}

}  // namespace

std::span<const float> apply_logit_rules(const LanguageModel& model, const Request& request,
                                         std::span<const TokenId> ids, std::span<const float> logits,
                                         std::vector<float>& memory) {
  const LogitRules& rules = model.generation.rules;
  if (rules == LogitRules()) return logits;
  memory.assign(logits.begin(), logits.end());
  const auto forbid = [&](TokenId id) {
    if (id < std::ssize(memory)) memory[id] = kForbiddenLogit;
  };
  const auto force = [&](const std::vector<TokenId>& allowed) {
    if (allowed.empty() || std::ranges::max(allowed) >= std::ssize(memory)) return;
    std::ranges::fill(memory, kForbiddenLogit);
    for (const TokenId id : allowed) memory[id] = 0;
  };
  std::vector<TokenId> ends = model.generation.stop_ids;
  if (const std::optional<TokenId> eos = model.tokenizer.eos()) ends.push_back(*eos);
  const int64_t written = std::ssize(ids) - std::ssize(request.prompt);

  for (const auto& [words, bias] : rules.sequence_bias) {
    if (words.back() >= std::ssize(memory) || !would_complete(ids, words)) continue;
    float& logit = memory[words.back()];
    logit = static_cast<float>(std::clamp<double>(logit + bias, kForbiddenLogit, -kForbiddenLogit));
  }
  if (const size_t size = rules.no_repeat_ngram_size; size > 0) {
    for (size_t start = 0; start + size <= ids.size(); ++start) {
      if (would_complete(ids, ids.subspan(start, size))) forbid(ids[start + size - 1]);
    }
  }
  for (const std::vector<TokenId>& words : rules.bad_words_ids) {
    const bool is_end = words.size() == 1 && std::ranges::count(ends, words.front()) > 0;
    if (!is_end && would_complete(ids, words)) forbid(words.back());
  }
  if (rules.min_new_tokens > 0 ? written < rules.min_new_tokens : std::ssize(ids) < rules.min_length)
    std::ranges::for_each(ends, forbid);
  if (ids.size() == 1) force(rules.forced_bos_token_id);
  if (written + 1 == request.max_new_tokens) force(rules.forced_eos_token_id);
  std::ranges::for_each(rules.suppress_tokens, forbid);
  const bool forced_first = request.prompt.size() == 1 && !rules.forced_bos_token_id.empty();
  if (written == (forced_first ? 1 : 0)) std::ranges::for_each(rules.begin_suppress_tokens, forbid);
  return memory;
}

}  // namespace dew
