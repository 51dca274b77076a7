#include "infer/generate/sequence.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/random.h"
#include "infer/generate/logit_rules.h"
#include "tokenizer/unicode/strip.h"

namespace dew {
namespace {

/// Keyed by the prompt too: with the seed alone, all lines of a file would get the same random numbers.
Random draws_of(const Request& request, int64_t sample) {
  Random draws = Random(request.seed).fork("sample").fork(sample);
  for (const TokenId id : request.prompt) draws = draws.fork(id);
  return draws;
}

}  // namespace

Sequence::Sequence(const LanguageModel& model, std::shared_ptr<const Request> request, int64_t sample)
    : model_(model),
      request_(std::move(request)),
      draws_(draws_of(*request_, sample)),
      detokenizer_(model.tokenizer),
      stream_(request_->stops),
      ids_(request_->prompt),
      history_(request_->rules.has_penalties() ? History(ids_, {}) : History()),
      completion_{.prompt_tokens = std::ssize(ids_), .sample = sample} {
  const auto is_text = [&](TokenId id) { return !model.tokenizer.is_special(id); };
  if (!request_->is_reply && std::ranges::any_of(ids_, is_text)) detokenizer_.continue_text();
}

bool Sequence::ends_document(TokenId id) const {
  return id == model_.tokenizer.eos() || std::ranges::count(model_.generation.stop_ids, id) > 0;
}

void Sequence::add_text(std::string_view text) {
  completion_.text += request_->strips_start && completion_.text.empty() ? without_leading_space(text) : text;
}

void Sequence::extend(std::span<const float> logits, TokenChooser& chooser) {
  const Request& request = *request_;
  const Tokenizer& tokenizer = model_.tokenizer;
  const double uniform = draws_.uniform(completion_.ids.size());
  // A padded embedding has rows that stand for no token.
  std::vector<float> changed;
  const std::span<const float> allowed =
      apply_logit_rules(model_, request, ids_, logits.first(tokenizer.vocab_size()), changed);
  const TokenId id = chooser.choose(allowed, history_, request.rules, uniform);
  const bool ended =
      (ends_document(id) && !request.ignore_eos) || std::ranges::count(request.stop_ids, id) > 0;
  if (!ended) {
    ids_.push_back(id);
    completion_.ids.push_back(id);
    if (request.rules.has_penalties()) history_.add_output(id);
    if (request.logprobs) completion_.logprobs.push_back(chooser.logprobs(logits, id, *request.logprobs));
    if (!ends_document(id)) add_text(stream_.add(detokenizer_.add(id)));
  }
  // Keys depend on their positions, so a moved window is recomputed. Moving by half a context makes that
  // rare.
  const int64_t context = model_.config.context;
  if (std::ssize(window()) > context) window_start_ = std::ssize(ids_) - divide_up(context, 2);
  if (!ended && !stream_.stopped() && std::ssize(completion_.ids) < request.max_new_tokens) return;

  add_text(stream_.finish());
  completion_.finish_reason = ended || stream_.stopped() ? FinishReason::stop : FinishReason::length;
  finished_ = true;
}

std::string_view Sequence::take_text() {
  return std::string_view(completion_.text).substr(std::exchange(taken_, completion_.text.size()));
}

}  // namespace dew
