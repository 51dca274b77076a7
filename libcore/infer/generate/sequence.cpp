#include "infer/generate/sequence.h"

#include <algorithm>
#include <iterator>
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

bool continues_text(const LanguageModel& model, const Request& request) {
  const auto is_text = [&](TokenId id) { return !model.tokenizer.is_special(id); };
  return !request.is_reply && std::ranges::any_of(request.prompt, is_text);
}

std::unique_ptr<ConstrainedText> constrained_text(const LanguageModel& model, const Request& request) {
  if (!request.constraint) return nullptr;
  ConstrainedText::Options options{.continues_text = continues_text(model, request),
                                   .strips_start = request.strips_start,
                                   .ends = request.stop_ids,
                                   .stops = request.stops};
  if (!request.ignore_eos) {
    std::ranges::copy(model.generation.stop_ids, std::back_inserter(options.ends));
    if (const std::optional<TokenId> eos = model.tokenizer.eos()) options.ends.push_back(*eos);
  }
  return std::make_unique<ConstrainedText>(*request.constraint, std::move(options));
}

/// Under a constraint, a stop string ends only a whole match.
TextStream stream_for(const Request& request, const ConstrainedText* constrained) {
  if (constrained == nullptr) return TextStream(request.stops);
  return TextStream(request.stops, [constrained](size_t bytes) { return constrained->matches_at(bytes); });
}

}  // namespace

Sequence::Sequence(const LanguageModel& model, std::shared_ptr<const Request> request, int64_t sample)
    : model_(model),
      request_(std::move(request)),
      draws_(draws_of(*request_, sample)),
      detokenizer_(model.tokenizer),
      constrained_(constrained_text(model, *request_)),
      stream_(stream_for(*request_, constrained_.get())),
      ids_(request_->prompt),
      history_(request_->rules.has_penalties() ? History(ids_, {}) : History()),
      completion_{.prompt_tokens = std::ssize(ids_), .sample = sample} {
  if (continues_text(model, *request_)) detokenizer_.continue_text();
}

bool Sequence::ends_document(TokenId id) const {
  return id == model_.tokenizer.eos() || std::ranges::count(model_.generation.stop_ids, id) > 0;
}

void Sequence::add_text(std::string_view text) {
  const bool strips = request_->strips_start && !constrained_ && completion_.text.empty();
  completion_.text += strips ? without_leading_space(text) : text;
}

TokenId Sequence::choose(std::span<const float> logits, TokenChooser& chooser) const {
  const double uniform = draws_.uniform(completion_.ids.size());
  const TokenMask* allowed = constrained_ ? &constrained_->allowed() : nullptr;
  std::vector<float> changed;
  const std::span<const float> ruled = apply_logit_rules(model_, *request_, ids_, logits, changed);
  const TokenId id = chooser.choose(ruled, history_, request_->rules, uniform, allowed);
  // The model's rules give way where they forbid all that the constraint allows.
  if (allowed == nullptr || ruled[id] > kForbiddenLogit) return id;
  return chooser.choose(logits, history_, request_->rules, uniform, allowed);
}

void Sequence::extend(std::span<const float> logits, TokenChooser& chooser) {
  const Request& request = *request_;
  if (constrained_ && constrained_->is_finished()) return finish(/*has_ended=*/true);
  // A padded embedding has rows that stand for no token.
  const TokenId id = choose(logits.first(model_.tokenizer.vocab_size()), chooser);
  if (constrained_
          ? constrained_->is_end(id)
          : (ends_document(id) && !request.ignore_eos) || std::ranges::count(request.stop_ids, id) > 0)
    return finish(/*has_ended=*/true);

  ids_.push_back(id);
  completion_.ids.push_back(id);
  if (request.rules.has_penalties()) history_.add_output(id);
  if (request.logprobs) completion_.logprobs.push_back(chooser.logprobs(logits, id, *request.logprobs));
  if (constrained_) {
    add_text(stream_.add(constrained_->add(id)));
  } else if (!ends_document(id)) {
    add_text(stream_.add(detokenizer_.add(id)));
  }
  // Keys depend on their positions, so a moved window is recomputed. Moving by half a context makes that
  // rare.
  const int64_t context = model_.config.context;
  if (std::ssize(window()) > context) window_start_ = std::ssize(ids_) - divide_up(context, 2);
  const bool has_ended = stream_.stopped() || (constrained_ && constrained_->is_finished());
  if (has_ended || std::ssize(completion_.ids) >= request.max_new_tokens) finish(has_ended);
}

void Sequence::finish(bool has_ended) {
  add_text(stream_.finish());
  completion_.finish_reason = has_ended || stream_.stopped() ? FinishReason::stop : FinishReason::length;
  finished_ = true;
}

std::string_view Sequence::take_text() {
  return std::string_view(completion_.text).substr(std::exchange(taken_, completion_.text.size()));
}

}  // namespace dew
